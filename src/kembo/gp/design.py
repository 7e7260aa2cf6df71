"""Where runs were made and on which seeds, reduced to rows and blocks. A regression's cost goes by its rows."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from kembo._arrays import Indices, Layout, Matrix, Vector

_STRETCH = 12
_SAME = 1e-5  # inputs that round to the same multiple of this are one setting


@cache
def _multipliers(count: int) -> Indices:
    return np.random.default_rng(0).integers(2**62, size=count) * 2 + 1


def setting_keys(inputs: Matrix) -> Indices:
    """A hash of each setting. Mere nearness is not transitive, so it would make no kernel."""
    keys = (inputs / _SAME).round().astype(np.int64) @ _multipliers(inputs.shape[-1]) + 1
    return (keys ^ keys >> 29) * _multipliers(1)  # or a sum of keys would be the key of a sum


def _numbered(keys: Indices) -> tuple[Indices, Indices]:
    """A number for each key, in order of first appearance, and where each number first appears."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[inverse], firsts[order]


@dataclass(frozen=True)
class Design:
    """Seeds that met the same settings form a block, with one row for each setting. A row's mean is sufficient."""

    inputs: Matrix  # of each row
    block: Indices  # of each row, ascending
    row: Indices  # of each run
    seed: Indices  # of each run, numbered from 0
    layout: Layout = ()

    @classmethod
    def of(cls, inputs: Matrix, seeds: Indices | None = None, layout: Layout = ()) -> Self:
        settings = setting_keys(inputs)
        seed = np.arange(len(inputs)) if seeds is None else _numbered(seeds)[0]
        met = np.zeros(len(seed), dtype=np.int64)
        np.add.at(met, seed, settings)
        block = _numbered(met[seed])[0]
        row, firsts = _numbered(settings + block)
        order = np.argsort(block[firsts], kind="stable")
        return cls(inputs[firsts[order]], block[firsts[order]], np.argsort(order)[row], seed, layout)

    @classmethod
    def apart(cls, inputs: Matrix) -> Self:
        """A row and a block for each run, with no search for replicates."""
        each = np.arange(len(inputs))
        return cls(inputs, each, each, each)

    @property
    def shares_seeds(self) -> bool:
        return bool(self.block[-1] + 1 < len(self.block))

    def totals(self, values: Vector) -> Vector:
        """The sum over each row's runs."""
        return np.bincount(self.row, values).astype(float)

    def averages(self, values: Vector) -> Vector:
        return self.totals(values) / np.bincount(self.row)

    def some_rows(self, most: int) -> Indices:
        """At most this many, from all over. Where seeds are shared they come in stretches, which share theirs."""
        kept, stretch = np.arange(min(len(self.inputs), most)), _STRETCH if self.shares_seeds else 1
        return kept + kept // stretch * (len(self.inputs) - len(kept)) // max(kept[-1] // stretch, 1)

    def at(self, inputs: Matrix) -> Self:
        """The same rows and blocks, with further inputs."""
        return replace(self, inputs=inputs)
