"""What to be wary of in a fit."""

from collections.abc import Iterator

import numpy as np

from kembo._arrays import Indices, Matrix
from kembo.inference.centred.fit import Fit
from kembo.inference.diagnostics import ADVICE, Note, beyond, overall_p_value
from kembo.inference.rows import succeeded
from kembo.inference.summaries.learning import predictions
from kembo.inference.summaries.reduction import fewest_runs
from kembo.inference.trends import left_by, products

_OUTER = 0.05  # the least likely share of the posterior, whose runs do not count as inside it
_FEW_INSIDE, _FEW_SHARE = 60, 0.06  # runs inside the posterior, and their share of all
_RARE = 0.01  # the share of runs that are as rare as data which draw a warning
_BESIDE = 0.2  # posterior sds. With no draws this near, a jump is only the gap between two modes
_DOUBT = "the posterior may be narrow and wrong; a predictive check shows which statistics are off"
_COMPARED = 300  # runs, the likeliest, with which the observed data are compared
_FEWEST_COMPARED = 100  # with fewer, the observed data would too often be the oddest by chance
_FAR = 2  # unless they are this many times as far off as any run
# Runs drawn from a posterior that used all the information leave half its variance unexplained. Runs drawn from one
# that is k times too wide leave 1 / (1 + k^2).
_WASTEFUL = 0.2


def review(fit: Fit, draws: Matrix) -> Iterator[Note]:
    """`draws` are scores from the posterior."""
    problem, done = fit.problem, np.flatnonzero(succeeded(fit.statistics))
    if len(done) < fewest_runs(problem.prior.width):
        yield from beyond(problem.observed, fit.statistics)
        yield Note(f"only {len(done)} simulations succeeded, too few to use their statistics; raise the budget")
        return
    if fit.noiseless:
        yield Note(
            "the simulator has no noise, so the data have no likelihood. This posterior lies around the best fit, and "
            f"assumes errors as large as the best run's ({100 * fit.tolerance:.2g}% of the data's size); add "
            "measurement error to the simulator"
        )
        return
    modelled = np.flatnonzero(fit.reduced.runs)
    logs = fit(fit.scores[modelled])
    order = np.argsort(-logs)
    inside = modelled[logs >= np.quantile(fit(draws), _OUTER)]
    misfits = [*beyond(problem.observed, fit.statistics)] or [*_misfit(fit, draws, order[:_COMPARED])]
    yield from misfits
    if misfits:  # the other notes take the simulator to be right
        return
    if len(inside) < min(_FEW_INSIDE, _FEW_SHARE * len(done)):
        yield Note(
            f"only {len(inside)} of the {len(done)} simulations lie within the posterior, so the runs do not cover it "
            "and it may be too wide, or narrow and wrong; give the inference more budget"
        )
    yield from _waste(fit, draws, inside)
    yield from _straddled(fit, draws)
    if fit.reduced.learned:
        yield Note(
            f"the {len(problem.observed)} statistics were reduced to {fit.reduced.columns.shape[1]} learned summaries. "
            "If the simulator is right, whatever those miss only widens the posterior; if it is not, the posterior "
            "may be narrow and wrong, which a predictive check can show",
            serious=False,
        )


def _misfit(fit: Fit, draws: Matrix, likeliest: Indices) -> Iterator[Note]:
    """Summaries can match while the data do not. So what the summaries leave of the statistics is tested too."""
    advice = f"{ADVICE}, which may lack measurement error"
    if fit.is_outlandish(draws):
        yield Note(f"taken together, the observed data lie beyond anything simulated, so {advice}")
    elif fit.rarity(draws) < _RARE:
        yield Note(
            f"the simulator does not reproduce the observed data: at any likely parameters, they are rarer than "
            f"{1 - _RARE:.0%} of its runs, so {_DOUBT}"
        )
    elif not fit.reduced.whole and len(likeliest) >= 2 * fewest_runs(fit.problem.prior.width):
        rows = np.vstack([fit.problem.target, fit.statistics[: fit.near][fit.reduced.runs][likeliest]])
        summaries = fit.reduced.columns[np.r_[-1, likeliest]]
        design = np.column_stack([np.ones(len(rows)), summaries, products(summaries[:, :4])])
        left = left_by(design, rows[:, np.ptp(rows, axis=0) > 0])
        sizes = np.linalg.norm(left / (np.abs(left).mean(axis=0) + 1e-300), axis=1)
        is_telling = len(likeliest) >= _FEWEST_COMPARED or sizes[0] > _FAR * sizes[1:].max()
        if is_telling and overall_p_value(left[0], left[1:]) < 1.5 / len(rows):
            yield Note(
                f"the simulator does not reproduce the observed data: they stand out from all the {len(likeliest)} "
                f"likeliest runs, so {_DOUBT}"
            )


def _waste(fit: Fit, draws: Matrix, inside: Indices) -> Iterator[Note]:
    """Whether the runs within the posterior can be told apart far better than its width implies."""
    width = fit.problem.prior.width
    if len(inside) < 2 * fewest_runs(width):
        return
    inputs = fit.inputs(fit.scores[inside])[:, :width]
    targets, predicted = predictions(inputs, fit.statistics[inside], len(inside), fit.problem.arrays)
    errors = (targets - predicted)[:, :width] @ np.linalg.lstsq(targets[:, :width], inputs - inputs.mean(axis=0))[0]
    shares = errors.var(axis=0) / (np.minimum(inputs.var(axis=0), fit.inputs(draws).var(axis=0)[:width]) + 1e-300)
    shares[np.ptp(inputs, axis=0) == 0] = 1
    if shares.min() < _WASTEFUL:
        yield Note(
            "information was lost: the statistics tell the runs within the posterior apart, so the exact posterior "
            f"is probably narrower, most of all in {fit.problem.prior.score_names[shares.argmin()]!r}; give the "
            "inference more budget, or summaries of your own through `summarise`"
        )


def _straddled(fit: Fit, draws: Matrix) -> Iterator[Note]:
    """Across a jump the noise and the slopes may change too, and the odds of the two sides depend on a far tail."""
    prior = fit.problem.prior
    inputs = prior.inputs(draws)
    for axis, place in fit.jumps:
        offsets = inputs[:, axis] - place
        share, beside = np.mean(offsets > 0), np.abs(offsets) < _BESIDE * offsets.std()
        if _OUTER < share < 1 - _OUTER and 0 < np.sum(offsets[beside] > 0) < beside.sum():
            name = prior.score_names[axis]
            at = prior.values(draws)[np.abs(offsets).argmin(), prior.names.index(name)]
            yield Note(
                f"the simulator's output jumps as {name!r} passes about {at:.3g}, and the posterior lies on both "
                f"sides. Its share above, {share:.0%}, is only rough; give the inference more budget"
            )
            return
