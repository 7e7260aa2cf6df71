"""The fingerprint of a file's [simulator]."""

import os
import re
from functools import partial
from pathlib import Path

from kembo.cli.function import Function
from kembo.cli.schema import Simulator
from kembo.runs.fingerprint import ROOT, Fingerprint, digest, file_digest, function_fingerprint
from kembo.runs.watch import Identify

_MOST_FILES = 100
_LONGEST_SCRIPT = 2**20  # bytes that are searched for the names of other files
_FIXED_SEED = re.compile(r"(seed!?|rng|RandomState|Random|srand)\s*\(\s*\d+L?\s*\)")


def identify(simulator: Simulator | None, path: Path) -> Identify:
    """For the simulator of the study or inference file at `path`, once `job_for` has accepted it."""
    assert simulator is not None
    path = path.absolute()
    if simulator.function is None:
        return partial(_command_fingerprint, simulator.command or [], path)
    return partial(function_fingerprint, Function(path.parent, simulator.function).load(), path.with_suffix(".db"))


def _command_fingerprint(arguments: list[str], path: Path) -> Fingerprint:
    """The arguments and the files that they name; then the files beside each script that it names, and so on.

    Code is what the command names, and files of the same type, which a script may name without their ending.
    """
    own = {path, path.with_suffix(".db")}
    queue = [file for each in arguments if os.path.isfile(file := path.parent / each) and file not in own]  # noqa: PTH113  (Path's raises on long text)
    suffixes, texts = {file.suffix for file in queue}, [" ".join(arguments)]
    code = {f"{ROOT}: the command": digest(ascii(arguments).encode())}
    data: dict[str, str] = {}
    queue += _named(texts[0], path.parent, suffixes, {*own, *queue})
    for file in queue:  # which grows
        name = f"{ROOT}: the file {os.path.relpath(file, path.parent) if file.is_relative_to(path.parent) else file}"
        (code if file.suffix in suffixes else data)[name] = file_digest(file)
        with file.open("rb") as script:
            texts.append(script.read(_LONGEST_SCRIPT).decode(errors="replace"))
        if file.is_relative_to(path.parent):
            queue += _named(texts[-1], file.parent, suffixes, {*own, *queue})[: max(_MOST_FILES - len(queue), 0)]
    return Fingerprint(code, data, "fixed" if any(map(_FIXED_SEED.search, texts)) else None)


def _named(text: str, folder: Path, suffixes: set[str], known: set[Path]) -> list[Path]:
    """A path's parts and a module's are words alike, so `lib/rates.R` and `lib.rates` both lead into `lib`."""
    words, found, folders = {*re.findall(r"[\w-]+", text), *re.findall(r"[\w.-]+", text)}, [], [folder]
    for each in folders:  # which grows
        for entry in sorted(each.iterdir()):
            if entry.name in words and entry.is_dir() and not entry.is_symlink() and entry.suffix != ".runs":
                folders.append(entry)
            elif entry.name in words or (entry.stem in words and entry.suffix in suffixes):
                found += [entry] * (entry.is_file() and entry not in known and os.access(entry, os.R_OK))
    return found
