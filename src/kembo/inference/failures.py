"""Which failures are evidence.

A run that fails on purpose says that its parameters could not have given the data. A crash, a time-out or an outage
says nothing about them. The reason alone tells the two apart, so that files and exported tables keep the difference.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from kembo._arrays import Indices, Mask, Matrix
from kembo._words import counted
from kembo.errors import Failed, worded
from kembo.inference.diagnostics import Note
from kembo.inference.priors import Prior

_ACCIDENT = re.compile(r"\w*(Error|Exception|Exit|Expired|Warning)(:|$)|timed out after |its worker was lost ")


def is_accident(reason: str) -> bool:
    return bool(_ACCIDENT.match(reason))


@contextmanager
def telling_reasons() -> Iterator[None]:
    """Reword any failure whose reason would be taken for the other kind."""
    try:
        yield
    except Failed as error:
        if is_accident(str(error)):
            raise Failed(f"Failed: {error}") from error
        raise
    except Exception as error:
        if is_accident(type(error).__name__):
            raise
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def failure_notes(prior: Prior, values: Matrix, reasons: Sequence[str | None], draws: Matrix) -> Iterator[Note]:
    """`reasons` has None for each run that succeeded. A part of the prior is taken to fare as its nearest run did."""
    from scipy.spatial import KDTree
    from scipy.special import ndtr

    failed = np.array([reason is not None for reason in reasons])
    accidents = np.array([is_accident(reason or "") for reason in reasons])
    if not failed.any():
        return
    runs, posterior = prior.scores(values), prior.scores(draws)

    def nearest(scores: Matrix) -> Indices:
        points, units = ndtr(scores), ndtr(scores).std(axis=0) + 1e-6
        return KDTree(ndtr(runs) / units).query(points / units)[1]

    before, after = nearest(prior.design(len(draws), np.random.default_rng(0))), nearest(posterior)

    def extent(kind: Mask) -> str:
        return f"about {kind[before].mean():.0%} of the prior and {kind[after].mean():.0%} of the posterior"

    if accidents.any():
        commonest = Counter(reason for reason in reasons if reason and is_accident(reason)).most_common(1)[0][0]
        yield Note(
            f"{counted(accidents.sum(), 'simulation')} failed by accident ({textwrap.shorten(commonest, 120)}). "
            f"That is no evidence, so they are left out, and the fit is a guess where they lie: {extent(accidents)}. "
            f"Mend the cause and run them again, with {worded('path= and rerun=True', '--rerun')}; or, if such "
            "parameters are impossible, raise kembo.Failed" + worded("", ' or write {"failed": "why"}')
        )
    if (meant := failed & ~accidents).any():
        yield Note(
            f"{counted(meant.sum(), 'simulation')} failed on purpose. The observed data did not, so that counts "
            f"against their parameters: such runs make up {extent(meant)}",
            serious=False,
        )
