"""From a study file to a Study, whose store sits beside it."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from kembo.cli import schema
from kembo.cli.columns import candidate_rows
from kembo.cli.schema import Types, built, keyed
from kembo.objectives import CVaR, Mean, MeanVariance, Objective, Probability, Quantile
from kembo.outcome_constraints import OutcomeConstraint
from kembo.policies.problem import goals_for, limits_for
from kembo.runs.context import Context
from kembo.space import Candidates, Choice, Int, LinearConstraint, Parameter, Real, Space
from kembo.study.definition import checked_renamings, with_past
from kembo.study.limits import check_study
from kembo.study.study import Study, ViewedStudy, snapshot
from kembo.tables import read_table
from kembo.tables.entries import SHEET_COLUMNS
from kembo.tables.table import fold, listed

_CONTROLS: Types = {
    "real": (Real, {"low", "high"}, {"step", "log"}),
    "int": (Int, {"low", "high"}, {"step", "log"}),
    "choice": (Choice, {"options"}, set()),
}
OBJECTIVES: Types = {
    "mean": (Mean, set(), {"of", "direction"}),
    "cvar": (CVaR, {"tail"}, {"of", "direction"}),
    "mean-variance": (MeanVariance, {"aversion"}, {"of", "direction"}),
    "quantile": (Quantile, {"level"}, {"of", "direction"}),
    "probability": (Probability, set(), {"above", "below", "of", "direction"}),
}


_T = TypeVar("_T")


class StudyFile:
    """A checked study file. Making one writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self.contents = path, schema.read_contents(path)
        self.folder = path.absolute().parent
        self.store, self.runs = path.with_suffix(".db"), path.absolute().with_suffix(".runs")
        self.columns = self.contents.table
        self._space = self._read_space()
        self._constraints = []
        for number, constraint in enumerate(self.contents.constraints, 1):
            with self._at(f"constraints.{number}"):
                self._constraints.append(LinearConstraint(**constraint.model_dump()))
        self._controls = tuple(self._space.rows[0] if isinstance(self._space, Candidates) else self._space)
        self._context = self._read_controls("context", self.contents.context)
        with self._at("context"):
            Context(self._context, self._controls)
        with self._at("table"):
            self._check_columns()
        self.objectives = self._read_objectives()
        self._limits = self._read_limits()
        check_study(self._space, self._context, [*self._constraints, *self._limits], self.store)
        with self._at("limits"):
            limits_for(self._limits)
        with self._at("space"):
            space = Space(self._space, self._constraints)
        with self._at("renamed"):
            checked_renamings(self.contents.renamed, [*self._controls, *self._context, self.columns.value])
        with self._at("previously"):
            with_past(space, self.contents.previously)

    def open(self, *, create: bool) -> Study:
        """Without `create`, a study that has no store yet is an empty one in memory.

        The file is the whole definition, so none of the store's objectives, limits, conditions or baseline outlives it.
        """
        study = (Study if create else ViewedStudy)(
            self._space,
            direction=self.contents.direction,
            objective=self.objectives,
            constraints=[*self._constraints, *self._limits],
            context=self._context,
            baseline=self.contents.baseline,
            previously=self.contents.previously,
            renamed=self.contents.renamed,
            seed=self.contents.seed,
            path=self.store if create or self.store.exists() else None,
        )
        with snapshot(study) as now:
            if fault := now.other_column(self.columns.value):
                raise ValueError(fault)
        return study

    def begin(self, prepare: Callable[[Study], _T]) -> tuple[Study, _T]:
        """The stored study, and what `prepare` makes of it. If that is refused, no new store is left behind."""
        if not self.store.exists():
            with warnings.catch_warnings(action="ignore"):
                prepare(self.open(create=False))
        study = self.open(create=True)
        return study, prepare(study)

    def _read_space(self) -> dict[str, Parameter] | Candidates:
        if bool(self.contents.space) == bool(self.contents.candidates):
            raise ValueError(f'{self.path.name} needs either controls under [space] or candidates = "TABLE", not both')
        if self.contents.candidates:
            with self._at("candidates"):
                table = read_table(self.folder / self.contents.candidates)
                measured = [self.columns.value, *self.columns.state, *self.contents.context]
                return Candidates(candidate_rows(table, leave_out=measured))
        return self._read_controls("space", self.contents.space)

    def _read_controls(self, key: str, sections: dict[str, schema.Control]) -> dict[str, Parameter]:
        controls = {}
        for name, section in sections.items():
            with self._at(f"{key}.{name}"):
                controls[name] = built(section.model_dump(exclude_none=True), _CONTROLS)
        return controls

    def _read_objectives(self) -> list[Objective]:
        sections, objectives = self.contents.objective, []
        for number, section in enumerate(sections, 1):
            with self._at("objective" if len(sections) == 1 else f"objective.{number}"):
                objectives.append(self._measure(section.model_dump(exclude_none=True), may_be_unlisted=True))
        with self._at("objective"):
            goals_for(objectives, self.contents.direction)
        return objectives

    def _read_limits(self) -> list[OutcomeConstraint]:
        limits = []
        for number, section in enumerate(self.contents.limits, 1):
            with self._at(f"limits.{number}"):
                given = section.model_dump(exclude_none=True)
                bounds = {key: given.pop(key) for key in ("at_most", "at_least") if key in given}
                if not bounds:
                    raise ValueError("it needs at_most, at_least or both")
                measure = self._measure(given, may_be_unlisted=self.contents.simulator is not None)
                limits.append(OutcomeConstraint(measure, **bounds))
        return limits

    def _measure(self, given: dict[str, Any], *, may_be_unlisted: bool) -> Objective:
        """If the file lists no states, one that `may_be_unlisted` is added, so that sheets have a place for it."""
        of, state = given.get("of"), self.columns.state
        if of in (*self._controls, *self._context):
            if not self.contents.simulator:  # which may report a state of that name
                raise ValueError(f"of must name the value or a state, and {of!r} is not a result of a run")
        elif of not in (None, self.columns.value, *state):
            if self.contents.table.state or not may_be_unlisted:
                raise ValueError(
                    f"it is of {of!r}, which is not listed in state under [table] ({listed(state) or 'empty'}); "
                    "add it there, or correct the name"
                )
            self.columns = self.columns.model_copy(update={"state": [*state, of]})
        return built_measure(given, self.columns.value)

    def _check_columns(self) -> None:
        value, state = self.columns.value, self.columns.state
        if value in self._controls or fold(value) in SHEET_COLUMNS:
            raise ValueError(f"value cannot be {value!r}: sheets have another column of that name")
        uses = Counter([value, *state, *self._controls, *self._context])
        for name in (value, *state):
            if not name.strip() or uses[name] > 1:
                raise ValueError(
                    f"the value, the states, the context and the controls each need a name of their own, got {name!r}"
                )

    def _at(self, key: str) -> AbstractContextManager[None]:
        return keyed(self.path, key)


def built_measure(given: dict[str, Any], value_name: str) -> Objective:
    """The objective with these keys. To be of the value's column is to be of the value."""
    return built(given | {"of": None} if given.get("of") == value_name else given, OBJECTIVES)
