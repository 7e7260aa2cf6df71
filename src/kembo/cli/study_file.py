"""From a study file to a Study, whose store sits beside it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kembo.cli import schema
from kembo.cli.columns import candidate_rows
from kembo.objectives import CVaR, Mean, MeanVariance, Objective, Probability, Quantile
from kembo.space import Candidates, Choice, Int, LinearConstraint, Parameter, Real, Space
from kembo.study.study import Study
from kembo.tables import read_table
from kembo.tables.entries import SHEET_COLUMNS
from kembo.tables.table import fold

_CONTROLS: dict[str, tuple[Any, set[str], set[str]]] = {  # the class, the keys it needs, and those it may have
    "real": (Real, {"low", "high"}, {"step", "log"}),
    "int": (Int, {"low", "high"}, {"step", "log"}),
    "choice": (Choice, {"options"}, set()),
}
_OBJECTIVES: dict[str, tuple[Any, set[str], set[str]]] = {
    "mean": (Mean, set(), {"of", "direction"}),
    "cvar": (CVaR, {"tail"}, {"of", "direction"}),
    "mean-variance": (MeanVariance, {"aversion"}, {"of", "direction"}),
    "quantile": (Quantile, {"level"}, {"of", "direction"}),
    "probability": (Probability, set(), {"above", "below", "of", "direction"}),
}


class StudyFile:
    """A checked study file. Making one writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self.contents = path, schema.read_contents(path)
        self.folder = path.absolute().parent
        self.store, self.runs = path.with_suffix(".db"), path.absolute().with_suffix(".runs")
        self.columns = self.contents.table
        with self._at("objective"):
            self._objective: Objective = _built(self.contents.objective, _OBJECTIVES)
        self._space = self._read_space()
        self._constraints = []
        for number, constraint in enumerate(self.contents.constraints, 1):
            with self._at(f"constraints.{number}"):
                self._constraints.append(LinearConstraint(**constraint.model_dump()))
        with self._at("space"):
            names = Space(self._space, self._constraints).names
        with self._at("table"):
            self._check_columns(names)
        if (of := self.contents.objective.of) and of not in (*self.columns.state, self.columns.value, *names):
            self.columns = self.columns.model_copy(update={"state": [of]})  # or sheets would have no place for it

    def open(self, *, create: bool) -> Study:
        """Without `create`, a study that has no store yet is an empty one in memory."""
        try:
            return Study(
                self._space,
                direction=self.contents.direction,
                objective=self._objective,
                constraints=self._constraints,
                seed=self.contents.seed,
                path=self.store if create or self.store.exists() else None,
            )
        except ValueError as error:
            raise ValueError(str(error).replace("use another path", "rename the study file")) from None

    def _read_space(self) -> dict[str, Parameter] | Candidates:
        if bool(self.contents.space) == bool(self.contents.candidates):
            raise ValueError(f'{self.path.name} needs either controls under [space] or candidates = "TABLE", not both')
        if self.contents.candidates:
            with self._at("candidates"):
                table = read_table(self.folder / self.contents.candidates)
                return Candidates(candidate_rows(table, leave_out=[self.columns.value, *self.columns.state]))
        space = {}
        for name, control in self.contents.space.items():
            with self._at(f"space.{name}"):
                space[name] = _built(control, _CONTROLS)
        return space

    def _check_columns(self, controls: tuple[str, ...]) -> None:
        value, state = self.columns.value, self.columns.state
        if value in controls or fold(value) in SHEET_COLUMNS:
            raise ValueError(f"value cannot be {value!r}: sheets have another column of that name")
        uses = Counter([value, *state, *controls])
        for name in (value, *state):
            if not name.strip() or uses[name] > 1:
                raise ValueError(f"the value, the states and the controls each need a name of their own, got {name!r}")
        if state and self.contents.objective.of not in (None, *state):
            raise ValueError(f"the objective is of {self.contents.objective.of!r}, which is not listed in state")

    @contextmanager
    def _at(self, key: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self.path.name}: {key}: {error}") from None


def _built(section: schema.Control | schema.ObjectiveSection, types: dict[str, tuple[Any, set[str], set[str]]]) -> Any:
    make, needed, allowed = types[section.type]
    given = section.model_dump(exclude_none=True, exclude={"type"})
    if missing := needed - given.keys():
        raise ValueError(f'type "{section.type}" needs {" and ".join(sorted(missing, reverse=True))}')
    if stray := given.keys() - needed - allowed:
        raise ValueError(f'type "{section.type}" takes no {" or ".join(sorted(stray))}')
    return make(**given)
