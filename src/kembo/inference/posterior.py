"""What an inference concludes."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kembo._arrays import Matrix, Vector, own_errstate
from kembo._checks import finite_number, interval_level, same_names, whole_number
from kembo._threads import one_thread
from kembo.errors import KeepsFailing
from kembo.inference import sampling
from kembo.inference.diagnostics import predictive_table
from kembo.inference.log import Log
from kembo.inference.mixture import Mixture
from kembo.inference.observation import Simulator, check_simulator
from kembo.inference.priors import EXTREME_SCORE
from kembo.inference.problem import Problem
from kembo.inference.rows import central_interval
from kembo.runs.store import MemoryStore
from kembo.space import records

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PARTICLES = 1500


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole_number(seed, "seed", at_least=0))


class Posterior:
    """The prior times the estimated likelihood. `kembo.infer` makes it."""

    def __init__(
        self, problem: Problem, log_likelihood: sampling.LogLikelihood, start: Mixture, table: "pd.DataFrame"
    ) -> None:
        self._table = table
        self._problem, self._prior, self._log_likelihood = problem, problem.prior, log_likelihood
        rng = np.random.default_rng(problem.seed)
        self._particles = sampling.temper(log_likelihood, start, _PARTICLES, rng)
        self._proposal = sampling.envelope(self._particles.scores, rng)

    def sample(self, n: int, *, seed: int | None = None) -> "pd.DataFrame":
        """`n` draws, with a column for each parameter."""
        return self._frame(self._draws(n, seed))

    @own_errstate()
    def log_density(self, rows: Any) -> Vector:
        """The log posterior density at each row of a table or a list of params, or at one mapping of params.

        It is in the parameters' own units, and is normalised by Monte Carlo.
        """
        values = self._values(rows)
        with one_thread():
            logs = self._log_likelihood(self._prior.scores(values)) - self._log_evidence
        return self._prior.log_density(values) + logs

    @own_errstate()
    def summary(self, *, level: float = 0.9) -> "pd.DataFrame":
        """Each parameter's mean, sd and median, and the ends of its central interval at `level`."""
        import pandas as pd

        level, draws = interval_level(level), self._typical_draws
        columns = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0), **central_interval(draws, level)}
        return pd.DataFrame(columns, index=list(self._prior.names))

    @own_errstate()
    def maximum_likelihood(self) -> dict[str, float]:
        """The params, within the prior's support, at which the estimated likelihood is highest."""
        with one_thread():
            best = sampling.climb(self._log_likelihood, self._particles, EXTREME_SCORE, self._problem.rng())
        return dict(zip(self._prior.names, self._prior.values(best[None])[0].tolist(), strict=True))

    def table(self) -> "pd.DataFrame":
        """Every simulation: id, status, the parameters, the statistics, seed, and the reason for a failure."""
        return self._table.copy()

    def check(
        self,
        simulator: Simulator,
        *,
        draws: int = 200,
        level: float = 0.9,
        seed: int | None = None,
        executor: Executor | None = None,
        workers: int = 1,
        progress: bool = True,
    ) -> "pd.DataFrame":
        """A posterior predictive check: simulate at `draws` draws, and see where each observed statistic falls.

        `p_value` is two-sided; a small one marks a statistic that the fitted simulator does not reproduce.
        """
        check_simulator(simulator)
        level, observed = interval_level(level), self._problem.observed
        values = self._draws(whole_number(draws, "draws", at_least=1), seed)
        log = Log(self._prior.names, observed, int(_generator(seed).integers(2**62)), MemoryStore())
        log.run(
            simulator, values.__getitem__, budget=len(values), executor=executor, workers=workers, progress=progress
        )
        if not log.ledger.finished["tell"]:
            raise KeepsFailing(f"every run of the check failed; the first because of {log.ledger.endings[0]['reason']}")
        return predictive_table(observed, log.runs().statistics, level)

    @own_errstate()
    def plot(self, *, truth: Mapping[str, float] | None = None) -> "Figure":
        """A pair plot. `truth` gives values to mark, for any of the parameters."""
        from kembo.inference.plot import pair_plot

        if truth is not None and not hasattr(truth, "items"):
            raise TypeError(f"truth must map parameters' names to values, got {truth!r}")
        marks = {name: finite_number(value, name) for name, value in ({} if truth is None else truth).items()}
        same_names({*marks, *self._prior.names}, self._prior.names, "truth")
        return pair_plot(self._typical_draws, self._prior.names, [each.log for each in self._prior.marginals], marks)

    def for_arviz(self, n: int = 4000, *, seed: int | None = None) -> dict[str, dict[str, Matrix]]:
        """The groups that `arviz.from_dict` takes, with the draws as one chain."""
        return {
            "posterior": dict(zip(self._prior.names, self._draws(n, seed).T[:, None], strict=True)),
            "observed_data": {name: np.array([value]) for name, value in self._problem.observed.items()},
        }

    def __repr__(self) -> str:
        status = self._table["status"]
        reasons = Counter(self._table["reason"][status == "failed"])
        lines = [
            f"Posterior from {(status != 'pending').sum()} simulations ({reasons.total()} failed), with 90% intervals",
            self.summary().to_string(float_format="{:.4g}".format),
        ]
        if reasons:
            lines.append("It shuns parameters that tend to fail. The commonest reasons:")
            lines += [f"{count:6}  {textwrap.shorten(reason, 100)}" for reason, count in reasons.most_common(3)]
        return "\n".join(lines)

    @own_errstate()
    def _draws(self, n: int, seed: int | None) -> Matrix:
        n, rng = whole_number(n, "n", at_least=0), _generator(seed)
        with one_thread():
            particles = sampling.multiply(self._particles, self._log_likelihood, self._proposal, n, rng)
        return self._prior.values(particles.scores)

    @cached_property
    def _typical_draws(self) -> Matrix:
        return self._draws(4000, self._problem.seed + 1)

    @cached_property
    def _log_evidence(self) -> float:
        return sampling.log_evidence(self._log_likelihood, self._proposal, 20_000, self._problem.rng())

    def _frame(self, values: Matrix) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, columns=list(self._prior.names))

    def _values(self, rows: Any) -> Matrix:
        """A DataFrame or its row may have other columns too. In a mapping, a number stands for a whole column."""
        names, strict = self._prior.names, isinstance(rows, Sequence | Mapping)
        if hasattr(rows, "items") and not hasattr(rows, "columns"):
            length = max((len(entry) for _, entry in rows.items() if np.ndim(entry)), default=1)
            rows = {name: entry if np.ndim(entry) else [entry] * length for name, entry in rows.items()}
        settings = records(rows)
        for row in settings:
            same_names(row if strict else row.keys() & names, names, "params")
        values = [[finite_number(row[name], name) for name in names] for row in settings]
        return np.array(values).reshape(-1, len(names))
