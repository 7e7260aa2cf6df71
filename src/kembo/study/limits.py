"""The sizes past which a study is refused, since the default policy's memory would run out. See docs/limits.md."""

from kembo.runs.file import Description
from kembo.space import Candidates, Choice, Space
from kembo.study.definition import from_json

MOST_OPTIONS = 5_000
WIDEST_STATE = 10_000


def check_options(space: Space, stored: Description | None) -> None:
    """A control that a file already holds may stay as large as it is."""
    if isinstance(space.definition, Candidates):
        return
    for name, control in space.parameters.items():
        if isinstance(control, Choice) and len(control.options) > MOST_OPTIONS:
            before = stored and Space(from_json(stored["space"])).parameters.get(name)
            if len(control.options) > len(getattr(before, "options", ())):
                raise ValueError(
                    f"{name!r} has {len(control.options):,} options, and the limit is {MOST_OPTIONS:,}; "
                    "describe each option by some numbers, and use those as the rows of Candidates"
                )
