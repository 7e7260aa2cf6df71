"""Digests of what a simulator is made of, by which to suspect that it has changed. Taking one runs none of its code.

A function is followed through its defaults, closure and globals, into the user's other functions, classes, modules
and objects, and to the files that they name. Of a library, only the version and its objects' public data count.
"""

import dis
import hashlib
import os
import site
import sys
import sysconfig
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum
from functools import cache, partial
from importlib.util import find_spec
from itertools import pairwise
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

# "none": it is a formula, with nothing random in it. "fixed": it seeds its generator with something else than `seed`.
Chance: TypeAlias = Literal["none", "fixed"]

ROOT = "simulator"
_PLAIN = (str, bytes, Number, PurePath, np.generic, Enum, date, timedelta, range, type(None))
_MOST_NAMED = 32  # files, or entries of one dictionary, that are parts of their own
# Beyond these, evenly spaced entries stand for the rest, so that a fingerprint takes well under a second.
_MOST_ENTRIES, _MOST_NUMBERS, _MOST_VALUES = 20_000, 2**23, 200_000
_LARGEST_FILE = 2**26  # bytes; a larger one is known by its size and time
# Python compiles `np.sin(x)` with other instructions if the same cell of a notebook imports `np`.
_IDLE, _ALIASES = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}, {"LOAD_METHOD": "LOAD_ATTR"}
_SEEDERS = {"seed", "manual_seed", "default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "MT19937"}
_PURE_LIBRARIES = {"builtins", "kembo", "math", "numpy"}
_IMPURE_NAMES = _SEEDERS | {"random", "hash", "id", "open", "input", "eval", "exec", "load", "loadtxt", "__import__"}


@dataclass(frozen=True)
class Fingerprint:
    """A digest of each part, by name. `data` may differ between two launches of one simulator; `code` may not."""

    code: dict[str, str] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    chance: Chance | None = None


def digest(content: bytes) -> str:
    """Too short to give away a password that a simulator holds."""
    return hashlib.blake2b(content, digest_size=3).hexdigest()


def file_digest(path: Path) -> str:
    status = path.stat()
    if status.st_size <= _LARGEST_FILE:
        return digest(path.read_bytes())
    return digest(f"{status.st_size} {status.st_mtime}".encode())


def function_fingerprint(function: object, store: str | os.PathLike[str] | None = None) -> Fingerprint:
    """The file `store` is never opened, since closing it would drop SQLite's locks."""
    walk = _Walk(store and Path(store).expanduser().resolve())
    walk.cover(function)
    code, data = ({name: digest(str(each).encode()) for name, each in sums.items()} for sums in (walk.code, walk.data))
    ignores_seed = isinstance(function, FunctionType) and not _reads_second_argument(function.__code__)
    return Fingerprint(code, data, "none" if walk.is_formula else "fixed" if ignores_seed and walk.seeds else None)


class _Walk:
    def __init__(self, store: object) -> None:
        self.code: defaultdict[str, int] = defaultdict(int)  # running checksums
        self.data: defaultdict[str, int] = defaultdict(int)
        self.is_formula = True  # until it meets anything but numbers, arithmetic and functions of those
        self.seeds = False  # whether it gives some generator a seed
        self._store = store
        self._seen: dict[int, object] = {}  # which keeps each alive, so that no id is reused
        self._queue: deque[tuple[str, object, bool]] = deque()
        self._names: set[str] = set()  # that the code so far has used
        self._taken: defaultdict[str, set[str]] = defaultdict(set)  # of those, from each module
        self._files = 0

    def cover(self, root: object) -> None:
        """Nearest first, so that what is left out of a huge simulator is its remotest data."""
        self._queue.append((ROOT, root, False))
        for _ in range(_MOST_VALUES):
            if not self._queue:
                break
            name, value, is_inside = self._queue.popleft()
            for suffix, part in self._visit(name, value, is_inside):
                # Whatever is inside a list, or a library's object, is one part with it.
                self._queue.append((name if is_inside else name + suffix, part, is_inside or not suffix))
        self.is_formula &= not self._queue and self._names.isdisjoint(_IMPURE_NAMES)

    def _note(self, name: str, content: object, *, is_code: bool = False) -> None:
        sums = self.code if is_code else self.data
        sums[name] = zlib.crc32(content if isinstance(content, bytes) else ascii(content).encode(), sums[name])

    def _visit(self, name: str, value: Any, is_inside: bool) -> Iterator[tuple[str, object]]:
        """Note the value itself, and give its parts, each with what it adds to the name."""
        kind: type = type(value)  # not isinstance, which would ask a proxy of a remote object for its class
        if issubclass(kind, _PLAIN):
            self._note(name, hex(value) if type(value) is int else value)
            if issubclass(kind, str | PurePath):
                self._note_file(name, value)
            return
        if issubclass(kind, ModuleType):
            yield from self._module(name, value)
            return
        if id(value) in self._seen and kind is not tuple:  # whether two equal tuples are one is up to the compiler
            return
        self._seen[id(value)] = value
        if kind is FunctionType:
            yield from self._function(name, value)
        elif issubclass(kind, type):
            yield from self._class(name, value)
        elif kind in (BuiltinFunctionType, np.ufunc):
            self._note_library(name, "numpy" if kind is np.ufunc else value.__module__ or "", value.__name__)
        else:
            self.is_formula &= kind in (dict, list, tuple)
            yield from self._contents(name, value)
            yield from self._attributes(name, value, is_inside)

    def _contents(self, name: str, value: Any) -> Iterator[tuple[str, object]]:
        kind = type(value)
        if issubclass(kind, dict):
            entries = list(dict.items(value))
            if len(entries) <= _MOST_NAMED and all(type(key) is str for key, _ in entries):
                self._note(name, sorted(key for key, _ in entries))
                yield from ((f"[{key!r}]", entry) for key, entry in entries)
            else:
                yield "", entries
        elif issubclass(kind, set | frozenset):
            yield "", sorted(ascii(entry) for entry in list(value) if issubclass(type(entry), (*_PLAIN, tuple)))
        elif issubclass(kind, list | tuple | deque):
            self._note(name, len(value))
            yield from (("", entry) for entry in list(value)[:: len(value) // _MOST_ENTRIES + 1])
        elif issubclass(kind, np.ndarray):
            some = np.asarray(value).flat[:: value.size // _MOST_NUMBERS + 1]
            self._note(name, value.shape)
            yield "", some.tolist() if some.dtype.hasobject else zlib.crc32(some.tobytes())
        elif kind.__module__.startswith("pandas") and kind.__name__ in ("DataFrame", "Series"):
            yield from (("", each.to_numpy()) for each in (value, *value.axes))
        elif kind is partial:
            yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
        elif kind in (MethodType, staticmethod, classmethod):
            yield from ((".method", value.__func__), (".self", getattr(value, "__self__", None)))
        elif kind is property:
            yield ".get", value.fget

    def _attributes(self, name: str, value: object, is_inside: bool) -> Iterator[tuple[str, object]]:
        kind, held = type(value), {}
        if kind.__module__ == "builtins":
            return
        with suppress(AttributeError):
            held = dict(object.__getattribute__(value, "__dict__"))
        if _is_users(kind.__module__):
            slots = (each for base in kind.__mro__ for each in vars(base).values())
            for slot in (each for each in slots if type(each) is MemberDescriptorType):
                with suppress(AttributeError):
                    held[slot.__name__] = slot.__get__(value)
            yield from ((f".{key}", entry) for key, entry in [("class", kind), *held.items()])
            return
        self._note_library(name, kind.__module__, kind.__qualname__)
        for key, entry in held.items():
            # A library's objects lead to others without end, as a logger does to every logger.
            is_data = issubclass(type(entry), (*_PLAIN, np.ndarray, FunctionType, tuple))
            if key == "__wrapped__" or (
                key[:1] != "_" and (is_data or (not is_inside and type(entry) in (dict, list)))
            ):
                yield (f".{key}" if type(entry) is FunctionType or len(held) <= _MOST_NAMED else ""), entry
            elif key[:1] != "_":  # such as the family of a frozen distribution
                self._note(name, type(entry).__qualname__)

    def _function(self, name: str, function: FunctionType) -> Iterator[tuple[str, object]]:
        code, module = function.__code__, function.__globals__.get("__name__", "")
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has not been assigned yet
                yield f".{variable}", cell.cell_contents
        if not _is_users(module):
            self._note_library(name, module, function.__qualname__)
            if name != ROOT:
                return
        defaults = zip(
            reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
        )
        yield from ((f".{key}", entry) for key, entry in [*defaults, *(function.__kwdefaults__ or {}).items()])
        steps = _steps(code)
        self._note(name, steps, is_code=True)
        self.seeds |= any(
            step in ("LOAD_ATTR", "LOAD_GLOBAL") and operand in _SEEDERS and "CALL" not in following
            for (step, operand), (following, _) in pairwise(steps)
        )
        for step, operand in dict.fromkeys(steps):
            if step in ("LOAD_ATTR", "LOAD_GLOBAL", "IMPORT_FROM"):
                self._names.add(operand)
            if step == "LOAD_GLOBAL" and operand in function.__globals__:
                yield f".{operand}", function.__globals__[operand]
            elif step == "IMPORT_NAME":
                self._note_import(f"{name}.{operand}", operand.partition(".")[0])
            elif step == "LOAD_CONST" and isinstance(operand, str):
                self._note_file(name, operand)

    def _class(self, name: str, kind: type) -> Iterator[tuple[str, object]]:
        if not _is_users(kind.__module__):
            self._note_library(name, kind.__module__, kind.__qualname__)
            return
        yield from ((f".{base.__name__}", base) for base in kind.__bases__)
        for key, entry in list(vars(kind).items()):
            if key[:1] != "_" or type(entry) is FunctionType or not key.startswith(("__", "_abc")):
                yield f".{key}", entry

    def _module(self, name: str, module: ModuleType) -> Iterator[tuple[str, object]]:
        """Of the user's own, the names that the code has used. The next function to import it may use others."""
        if not _is_users(module.__name__):
            self._note_library(name, module.__name__, "")
            return
        held, taken = vars(module), self._taken[module.__name__]
        fresh = sorted(self._names.intersection(list(held)) - taken)
        taken.update(fresh)
        yield from ((f".{key}", held[key]) for key in fresh)

    def _note_library(self, name: str, module: str, member: str) -> None:
        package = module.partition(".")[0]
        self.is_formula &= package in _PURE_LIBRARIES and "random" not in module
        self._note(name, (package, member, getattr(sys.modules.get(package), "__dict__", {}).get("__version__")))

    def _note_import(self, name: str, package: str) -> None:
        """What a function imports for itself need not have been loaded yet, so its file stands for it."""
        self.is_formula = False
        with suppress(ImportError, ValueError):
            if (found := find_spec(package)) and found.has_location and not _is_installed(found.origin or ""):
                self._note_file(name, found.origin or "")

    def _note_file(self, name: str, path: str | PurePath) -> None:
        with suppress(OSError, ValueError):  # most text is no file's name
            if self._files < _MOST_NAMED and "." in str(path) and Path(path).is_file():
                self.is_formula, self._files = False, self._files + 1
                if Path(path).resolve() != self._store:
                    self._note(f"{name}: the file {Path(path).name}", file_digest(Path(path)))


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    """What the code does, whatever its file, name, layout and comments."""
    steps: list[tuple[str, Any]] = []
    for each in dis.get_instructions(code):
        step, operand = _ALIASES.get(each.opname, each.opname), each.argval
        operand = code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else operand
        steps += [("LABEL", None)] * each.is_jump_target
        if isinstance(operand, CodeType):
            steps += _steps(operand)
        elif isinstance(operand, frozenset):
            steps.append((step, tuple(sorted(map(ascii, operand)))))
        elif step not in _IDLE:
            steps.append((step, None if each.opcode in dis.hasjrel else operand))
    return steps


def _reads_second_argument(code: CodeType) -> bool:
    if code.co_argcount < 2 or code.co_varnames[1] in code.co_cellvars:
        return True
    operands = (operand for step, operand in _steps(code) if "LOAD_FAST" in step)
    return any(code.co_varnames[1] in (each if isinstance(each, tuple) else [each]) for each in operands)


def _is_users(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "kembo" or package in sys.builtin_module_names:
        return False
    return not _is_installed(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")


@cache
def _is_installed(file: str) -> bool:
    homes = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return bool(file) and any(Path(file).resolve().is_relative_to(Path(home).resolve()) for home in homes)
