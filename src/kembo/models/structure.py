"""The form of an output's model, and the one function that chooses it from the runs, never from the question."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtr

from kembo._arrays import Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.kernel import LearnedKernel
from kembo.gp.process import Learner
from kembo.gp.regression import regress
from kembo.models.extremes import standardised
from kembo.models.location import Location
from kembo.models.runs import Runs
from kembo.models.settings import Settings
from kembo.models.state import StateUse, choose_state_use
from kembo.models.support import Support
from kembo.models.warp import Warp, candidate_warps

_MOST_ERAS = 32


@dataclass(frozen=True)
class Structure:
    support: Support
    warp: Warp = Warp()
    eras: tuple[int, ...] = ()  # the times at which results changed; answers are for the last era
    repeated: bool = False  # each setting may have a slight effect of its own
    rough: bool = False  # or a large one
    exact: bool = False  # results have no noise
    weighted: bool = False  # their noise varies with the setting
    skewed: bool = False  # so the location is a robust centre, with a scale for each side
    state: StateUse | None = None

    def location(self, learner: Learner, runs: Runs, targets: Vector, settings: Settings) -> Location:
        """Of the ordinary runs, in their eras and in standard units. Forms with the same name share their kernels."""
        prior = priors.REPEATED if self.repeated else priors.LOCATION
        prior = priors.EXACT if self.exact else priors.ROUGH if self.rough else prior
        form = (f"{self.warp.width:.3g}", bool(self.warp), self.eras[:2], self.rough, self.exact)
        name, weighted = " ".join(map(str, ("location", *form))), self.weighted
        return Location(learner, name, runs.design, targets, prior, settings, weighted=weighted, robust=self.skewed)


class _Candidate:
    """A structure on trial. Its `misfit` is that of left-out runs, in their own units."""

    def __init__(self, structure: Structure, runs: Runs, learner: Learner, settings: Settings) -> None:
        self.structure, self._given, self.runs = structure, (runs, learner, settings), runs.in_eras(structure.eras)
        self.learner, (self.targets, _, spread) = learner, standardised(structure.warp(runs.values))
        self.location = structure.location(learner, self.runs, self.targets, settings)
        self.misfit = (
            self.location.left_out.misfit(self.targets) + np.log(spread / structure.warp.slope(runs.values)).sum()
        )

    def but(self, **changes: object) -> "_Candidate":
        return _Candidate(replace(self.structure, **changes), *self._given)  # type: ignore[arg-type]

    @property
    def scores(self) -> Vector:
        return self.location.left_out.scores(self.targets)


def choose_structure(runs: Runs, learner: Learner, settings: Settings) -> Structure:
    """Each step keeps the plainer form unless another predicts the runs clearly better."""
    support, repeated = Support.of(runs), runs.repeatable and runs.setting.max() + 1 < len(runs)
    plain = Structure(support, repeated=repeated, rough=runs.listed and runs.repeatable)
    ordinary = runs[support.ordinary(runs.values)]
    if runs.checks and np.ptp(runs.values) and len(ordinary) < len(charted := runs[support.is_charted(runs.values)]):
        # A change may show in a part's chance alone. These runs are others, so they need other kernels.
        whole = _Candidate(plain, charted, Learner(learner.most_rows), settings)
        plain = replace(plain, eras=_in_time(whole, settings).structure.eras)
    if len(ordinary) < settings.fewest_to_choose or not np.ptp(ordinary.values):
        return plain
    best, seeds = _Candidate(plain, ordinary, learner, settings), ordinary.design.seed.max() + 1
    if runs.checks and not plain.eras and len((stepped := _in_time(best, settings)).structure.eras) == 1:
        best, plain = stepped, stepped.structure  # or a confirmation's runs could be taken for a long tail
    best = _warped(best, settings)
    best = _with_repeats(best if plain.eras else _in_time(best, settings), settings)
    if len(ordinary) >= settings.fewest_to_weigh and not best.structure.exact:
        best = _with_uneven_noise(best, seeds, settings)
    # Time may only have stood for the noise.
    if len(best.structure.eras) > 1 and (other := best.but(eras=())).misfit < best.misfit + settings.drift:
        best = other
    direct = (best.but(skewed=False) if best.structure.skewed else best).location.left_out
    return replace(best.structure, state=choose_state_use(best.runs, best.targets, direct, learner, settings))


def _with_uneven_noise(best: _Candidate, seeds: int, settings: Settings) -> _Candidate:
    """Noise that varies with the setting, or reaches further on one side."""
    if settings.weighing and (other := best.but(weighted=True)).misfit < best.misfit - settings.clearly:
        best = other
    bar = best.misfit + settings.warp_cost + settings.clearly * best.structure.weighted
    if settings.weighing and best.structure.warp and (other := best.but(warp=Warp(), weighted=True)).misfit < bar:
        best = other  # the warp only stood for the noise
    mild = settings.mild_skew_if_shared if best.runs.design.shares_seeds else settings.mild_skew
    least = max(settings.clear_skew * np.sqrt(6 / seeds), mild)
    return best.but(skewed=True) if seeds >= settings.fewest_for_skew and abs(np.mean(best.scores**3)) > least else best


def _warped(plain: _Candidate, settings: Settings) -> _Candidate:
    """Stronger warps are tried for as long as each does better."""
    if plain.runs.setting.max() + 1 < settings.fewest_to_warp:
        return plain
    best, least = plain, np.inf
    for warp in candidate_warps(plain.runs.values, settings.warp_widths, settings.lopsided):
        if (other := plain.but(warp=warp)).misfit > min(least, plain.misfit):
            break
        best, least = other, other.misfit
    return best if best.misfit < plain.misfit - settings.warp_cost else plain


def _in_time(steady: _Candidate, settings: Settings) -> _Candidate:
    """Time is an input if that makes the runs clearly likelier: as a step at a confirmation, or as a drift.

    It must gain by the evidence and by left-out runs alike, since time can explain a lone outlier but not predict it.
    """
    times, best, most = np.sort(steady.runs.times), steady, 0.0
    checks = [each for each in steady.runs.checks if times[0] < each <= times[-1]]
    offers: list[tuple[tuple[int, ...], float]] = [((each,), settings.refutation) for each in checks]
    if len(times) >= settings.fewest_for_drift and not steady.structure.support.levels:
        starts = times[np.linspace(0, len(times), _MOST_ERAS + 1).astype(int)[1:-1]]
        offers.append((tuple(np.unique(starts).tolist()), settings.drift))
    for eras, needed in offers:
        other = steady.but(eras=eras)
        gain = min(steady.misfit - other.misfit, steady.location.process.cost - other.location.process.cost) - needed
        if gain > most and (len(eras) > 1 or _is_its_own_doing(steady, eras[0], settings)):
            best, most = other, gain
    return best


def _is_its_own_doing(steady: _Candidate, check: int, settings: Settings) -> bool:
    """Whether a step at a confirmation shows without later runs at other settings, which may just be a new find."""
    runs, earlier = steady.runs, steady.runs.times < check
    if (own := runs[earlier | np.isin(runs.setting, runs.setting[~earlier][:2])]) is runs:
        return True
    alone = _Candidate(steady.structure, own, Learner(steady.learner.most_rows), settings)
    return bool(alone.but(eras=(check,)).misfit < alone.misfit - settings.refutation)


def _with_repeats(smooth: _Candidate, settings: Settings) -> _Candidate:
    """Only repeats can tell noise from a landscape that is too rough for the runs to resolve."""
    runs, targets, left_out = smooth.runs, smooth.targets, smooth.location.left_out
    kernel, (squares, repeats) = smooth.location.process.regression.kernel, runs.pure_error(targets)
    if runs.repeats_agree:
        is_slight = kernel.noise + kernel.own < (settings.little_noise if repeats else settings.no_noise)
        is_smooth = np.mean((targets - left_out.mean) ** 2) < settings.smooth
        if (is_slight and is_smooth) or _ties_are_no_luck(runs, targets, settings):
            return smooth.but(rough=True, exact=True)
    is_rough = repeats > 1 and chdtr(repeats, squares / np.mean(left_out.errors(targets) ** 2)) < settings.rough
    return smooth.but(rough=True) if is_rough and runs.repeatable else smooth


def _ties_are_no_luck(runs: Runs, targets: Vector, settings: Settings) -> bool:
    """A tie is strong evidence only where different settings seldom tie.

    And a shop that sells out twice makes the same profit twice. So some tie must lie well above what the other settings
    suggest, and some well below.
    """
    _, firsts, counts = np.unique(runs.setting, return_index=True, return_counts=True)
    ties = np.unique(runs.values[firsts], return_counts=True)[1]
    if np.sum(counts - 1) * np.log((len(firsts) + 1) / (np.sum(ties[ties > 1]) + 1)) <= settings.tie_evidence:
        return False
    smooth = LearnedKernel(np.full(runs.inputs.shape[1], 0.4 * runs.inputs.shape[1] ** 0.5), 0.3, 0.3, 0.1)
    errors = targets[firsts] - regress(smooth, Design.apart(runs.inputs[firsts]), targets[firsts]).leave_one_out
    return bool(min(-errors[counts > 1].min(), errors[counts > 1].max()) > 0.7 * errors.std())
