"""Find a simulator's program, and the files among its arguments."""

import os
import shutil
import sys
from pathlib import Path

from kembo.errors import InputError


def located(command: list[str], path: Path) -> list[str]:
    """The run starts in another folder than the file at `path`, so the program gets its full path, as do files."""
    folder = path.absolute().parent
    program, *arguments = (_absolute(argument, folder) for argument in command)
    if sys.platform == "win32":
        program, *arguments = *_on_windows(program, folder), *arguments
    if (found := shutil.which(program)) is None:
        fault = "is not executable" if Path(program).is_file() else "was not found"
        hint = '; give each argument its own quotes, as in ["python3", "simulate.py"]' * (" " in command[0])
        raise InputError(f"{path.name}: the simulator's program {program!r} {fault}{hint}")
    return [str(Path(found).absolute()), *arguments]


def _absolute(argument: str, folder: Path) -> str:
    if Path(argument).name in ("input.json", "result.json") or Path(argument).is_absolute():
        return argument
    has_slash = "/" in argument or os.sep in argument
    is_path = os.path.isfile(folder / argument) or (has_slash and os.path.isdir(folder / argument))  # noqa: PTH112, PTH113  (Path's raise on long text)
    return str(folder / argument) if is_path else argument


def _on_windows(program: str, folder: Path) -> list[str]:
    """What a command that was written for any system means there.

    No `#!` line is read. Installers make no python3.exe, and the one in WindowsApps only opens the Store.
    """
    if program.endswith(".py"):
        return [*_on_windows("python", folder), program]
    if program in ("python", "python3"):
        found = shutil.which("python")
        return [found if found and Path(found).parent.name != "WindowsApps" else sys.executable]
    beside = (folder / f"{program}{ending}" for ending in (".exe", ".bat", ".cmd"))
    return [next((str(file) for file in beside if os.path.isfile(file)), program)]  # noqa: PTH113
