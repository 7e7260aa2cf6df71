"""A simulator that is a Python function. Run as a module, this serves one trial as a command would."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from kembo.errors import Failed
from kembo.runs.attempt import Failure, Simulator, attempt, check_callable
from kembo.runs.trials import Outcome, Trial


@dataclass(frozen=True)
class Function:
    """Holds names only, so that any worker can import the function for itself."""

    folder: Path
    name: str

    def load(self) -> Simulator:
        module, _, attribute = self.name.partition(":")
        if not module or not attribute:
            raise ValueError(f'the simulator\'s function must be written "module:function", got {self.name!r}')
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        try:
            function = getattr(import_module(module.removesuffix(".py")), attribute)
        except (Exception, SystemExit) as error:
            raise ValueError(f"cannot load the simulator {self.name!r}: {type(error).__name__}: {error}") from error
        try:
            check_callable(function, f"the simulator {self.name!r}")
        except TypeError as error:
            raise ValueError(str(error)) from None
        return function

    def __call__(self, trial: Trial) -> Outcome | float:
        try:
            return self.load()(trial.params, trial.seed)
        except SystemExit as error:
            raise Failed(f"SystemExit: {error}") from None


def _serve(folder: str, name: str) -> None:
    destination = Path("result.json").absolute()  # the function may change the working directory
    result = attempt(Function(Path(folder), name), Trial(**json.loads(Path("input.json").read_bytes())))
    print(result.trace if isinstance(result, Failure) else result.state_fault, end="", file=sys.stderr)
    answer: dict[str, object]
    if isinstance(result, Failure):
        answer = {"failed": result.reason}
    else:
        answer = {"value": result.value, "state": result.state, "context": result.context}
    destination.write_text(json.dumps(answer, default=_plain, skipkeys=True))


def _plain(value: object) -> object:
    """The context is not checked until it is recorded, so it may hold anything."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else repr(value)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
