"""Stored events, in the terms of a study whose controls and conditions have changed. The log itself never does."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kembo.errors import InputError
from kembo.runs.store import Event

_NAMED = ("params", "context", "state", "against")  # the keys of an event that map names to something


class Misfit(InputError):
    """The log holds a trial that the study's definition cannot express."""


class Unset(Misfit):
    """A trial has no setting of the control `name`."""

    def __init__(self, id: int, name: str) -> None:
        super().__init__(f"trial {id} has no setting of {name!r}, since the controls changed. Open the study again")
        self.id, self.name = id, name


def names_in(event: Event) -> list[str]:
    """Those of its controls, conditions and states, and of its value's column."""
    names = [name for key in _NAMED if isinstance(event.get(key), dict) for name in event[key]]
    return [*names, event["column"]] if "column" in event else names


@dataclass(frozen=True)
class Past:
    previously: Mapping[str, Any] = field(default_factory=dict)  # a control's setting, in the trials that lack one
    renamed: Mapping[str, str] = field(default_factory=dict)  # from each earlier name to the present one
    # What `previously` said of a control when it stopped being one: its name, how many trials there were, the setting.
    formerly: Sequence[tuple[str, int, Any]] = ()

    def renaming(self, event: Event) -> Event:
        """The event under the present names."""
        if not self.renamed:
            return event
        id, event = event["id"], dict(event)
        for key in _NAMED:
            if isinstance(event.get(key), dict):
                event[key] = self._renaming(event[key], id)
        for key in event.keys() & {"pair", "among"}:
            event[key] = [self._renaming(each, id) for each in event[key]]
        if "percent" in event:
            event["percent"] = [self.renamed.get(name, name) for name in event["percent"]]
        if "column" in event:
            event["column"] = self.renamed.get(event["column"], event["column"])
        return event

    def readings(self, events: Iterable[Event], controls: Collection[str]) -> dict[int, dict[str, Any]]:
        """Each trial's conditions that are now controls. They may come long after its ask."""
        found: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        for event in events:
            if "context" in event and (read := _among(self.renaming(event)["context"], controls)):
                found[event["id"]] |= read
        return found

    def restated(
        self,
        events: Sequence[Event],
        controls: Collection[str],
        conditions: Collection[str],
        readings: Mapping[int, dict[str, Any]],
        asks: Sequence[Event],
    ) -> list[Event]:
        """These events with exactly these controls, and no other conditions than these. `asks` are the earlier ones.

        A setting may become a reading, and a reading a setting. An ask is marked as `recast` if its run had a control
        that has gone, or met as a condition what is now a control.
        """
        events, controls = list(map(self.renaming, events)), set(controls)
        asked: dict[int, dict[str, Any]] = {}
        restated = []
        for event in events:
            id, context = event["id"], event.get("context", {})
            if "params" in event:
                given = event["params"]
                if event["kind"] == "ask":
                    given = asked[id] = self._earlier(id) | given | readings.get(id, {})
                    if readings.get(id) or not controls.issuperset(given):
                        event = {**event, "recast": True}
                else:
                    given = (asked.get(id) or asks[id]["params"]) | given | _among(context, controls)
                if given.keys() != controls:
                    if lacking := controls - given.keys():
                        raise Unset(id, min(lacking))
                    context, given = given | context, _among(given, controls)
                event = {**event, "params": given}
            restated.append({**event, "context": _among(context, conditions)} if context else event)
        return restated

    def _earlier(self, id: int) -> dict[str, Any]:
        return {**self.previously, **{name: at for name, trials, at in reversed(self.formerly) if id < trials}}

    def _renaming(self, named: Mapping[str, Any], id: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in named.items():
            now = self.renamed.get(name, name)
            if found.get(now) is None:
                found[now] = value
            elif value not in (None, found[now]):
                both = " and ".join(repr(each) for each in named if self.renamed.get(each, each) == now)
                raise Misfit(f"trial {id} has both {both}, and they differ, so one is no renaming of the other")
        return found


def _among(named: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if name in names}
