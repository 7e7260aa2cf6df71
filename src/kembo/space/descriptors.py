"""Numbers that describe a choice's options: reading their table, and the coordinates that a model sees."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kembo._arrays import Matrix
from kembo._checks import finite_number, same_names
from kembo.errors import InputError

Row: TypeAlias = dict[str, float | None]

MOST_NUMBERS = 1_000_000
_MOST_COMPONENTS, _EXPLAINED = 8, 0.95  # and the share of the descriptors' variance after which no more are taken
_FURTHEST = 3  # standard deviations: one odd option must not squeeze the others together
_VARIANCE = 0.2  # of all the components together, so that each lies within about ±1/2
_ROTATIONS = 50
_FORMS = "a DataFrame whose index has the options, or a mapping from each option to its numbers"


def described(options: Sequence[Any], table: Any) -> list[Row]:
    """A row for each option, in their order. None stands for a number that is not known."""
    if hasattr(table, "columns") and hasattr(table, "to_dict"):
        table = _by_option(options, table)
    if isinstance(table, Mapping):
        if missing := [option for option in options if option not in table]:
            raise InputError(f"descriptors has no row for the option {missing[0]!r}; it must be {_FORMS}")
        table = [table[option] for option in options]
    if isinstance(table, str) or not isinstance(table, Iterable) or len(table := list(table)) != len(options):
        raise TypeError(f"descriptors must be {_FORMS}, or a list with a row for each of the {len(options)} options")
    rows: list[Row] = []
    for option, cells in zip(options, table, strict=True):
        rows.append(_row(option, cells))
        same_names(rows[-1], rows[0], f"the descriptors of {option!r}")
        if not 0 < len(options) * len(rows[0]) <= MOST_NUMBERS:
            raise InputError(
                f"descriptors has {len(rows[0]):,} columns for {len(options):,} options; give at least one, and at "
                f"most {MOST_NUMBERS:,} numbers in all"
            )
    return rows


def _by_option(options: Sequence[Any], frame: Any) -> dict[Any, Any]:
    """The options are in its first column that has them all, unless it has an index of its own."""
    if frame.index.name is None and frame.index.tolist() == list(range(len(frame))):
        naming = [name for name in frame.columns if set(options) <= set(frame[name])]
        frame = frame.set_index(naming[0]) if naming else frame
    frame = frame[frame.index.isin(options)]
    for labels in (frame.index, frame.columns):
        if not labels.is_unique:
            raise InputError(f"descriptors has {labels[labels.duplicated()][0]!r} twice; keep one")
    return dict(frame.astype(object).where(frame.notna(), None).to_dict("index"))


def _row(option: object, cells: Any) -> Row:
    if not hasattr(cells, "items"):
        cells = dict(enumerate(cells if isinstance(cells, Iterable) and not isinstance(cells, str) else [cells], 1))
    row: Row = {}
    for name, cell in cells.items():
        number = float(cell) if isinstance(cell, bool | np.bool_) else cell
        is_unknown = number is None or (isinstance(number, float | np.floating) and math.isnan(number))
        row[str(name)] = None if is_unknown else finite_number(number, f"the descriptor {name!r} of {option!r}")
    return row


def coordinates(rows: Sequence[Row]) -> Matrix:
    """A few columns about 0, with a row for each option; none if the descriptors tell no options apart.

    They are the principal components of the standardised descriptors, so dozens that say the same thing count once.
    """
    table = np.array([[row[name] for name in rows[0]] for row in rows], dtype=float)
    table = table[:, np.fmax.reduce(table) > np.fmin.reduce(table)]
    if not table.size:
        return table
    table /= np.nanmax(np.abs(table), axis=0)  # or a square could overflow
    scores = np.nan_to_num((table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)).clip(-_FURTHEST, _FURTHEST)
    left, sizes, right = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    kept = min(_MOST_COMPONENTS, int(np.searchsorted(np.cumsum(sizes**2), _EXPLAINED * np.sum(sizes**2))) + 1)
    places = (left * sizes)[:, :kept] @ _varimax((right.T * sizes)[:, :kept])
    return places * np.sqrt(_VARIANCE / places.var(axis=0).sum())


def _varimax(loadings: Matrix) -> Matrix:
    """The rotation after which each component follows few descriptors (Kaiser 1958).

    It changes no distance. But results usually depend on few descriptors, and a model weighs each column on its own.
    """
    rotation = np.eye(loadings.shape[1])
    for _ in range(_ROTATIONS):
        turned = loadings @ rotation
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * np.mean(turned**2, axis=0)))
        rotation = left @ right
    return rotation
