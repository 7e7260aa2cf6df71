"""The form of an output's model, and the one function that chooses it from the runs, never from the question."""

from dataclasses import dataclass, replace

import numpy as np

from kembo._arrays import Vector
from kembo.gp import priors
from kembo.gp.design import Design, setting_keys
from kembo.gp.kernel import LearnedKernel
from kembo.gp.process import Learner
from kembo.gp.regression import regress
from kembo.models.directions import directions, project, to_unit
from kembo.models.extremes import standardised
from kembo.models.location import LeftOut, Location
from kembo.models.runs import Runs
from kembo.models.settings import Settings
from kembo.models.state import StateUse, ThroughState, coordinate
from kembo.models.support import Support
from kembo.models.warp import Warp, candidate_warps

_MOST_ERAS = 32


@dataclass(frozen=True)
class Structure:
    support: Support
    jump: float = 0.0  # the usual size of rare results that lie well apart from the location, such as crashes
    warp: Warp = Warp()
    eras: tuple[int, ...] = ()  # the times at which results changed; answers are for the last era
    exact: bool = False  # results have no noise
    weighted: bool = False  # their noise varies with the setting
    skewed: bool = False  # so the location is a robust centre, with a scale for each side
    state: StateUse | None = None

    def jumped(self, learner: Learner, runs: Runs) -> Vector:
        """For each of these ordinary runs, how far it lies from a robust centre if it jumped, and otherwise 0."""
        if not self.jump:
            return np.zeros(len(runs))
        offsets = _offsets(learner, runs)[0]
        return offsets * (offsets / self.jump > 0.5)

    def location(self, learner: Learner, runs: Runs, targets: Vector, settings: Settings) -> Location:
        """Of the ordinary runs, in their eras and in standard units. Forms with the same name share their kernels."""
        prior = priors.LOCATION
        if self.exact:
            prior = replace(prior, noise=(1e-7, 0.1), own=priors.OWN)
        elif not (runs.repeatable and settings.own_effects):
            prior = replace(prior, own=None)
        elif runs.listed:
            prior = replace(prior, own=priors.OWN)
        name = f"location {self.warp.reach > 0} {self.warp.width:.3g} {self.eras[:2]} {self.exact} {bool(self.jump)}"
        return Location(
            learner, name, runs.design, targets, prior, settings, weighted=self.weighted, robust=self.skewed
        )


def choose_structure(runs: Runs, learner: Learner, settings: Settings) -> Structure:
    """Each step keeps the plainer form unless another predicts the runs clearly better."""
    structure = Structure(support := Support.of(runs))
    ordinary = runs[support.ordinary(runs.values)]
    if len(ordinary) >= settings.fewest_for_skew and settings.jumps:
        structure = replace(structure, jump=_jump(structure, ordinary, learner, settings))
        ordinary = ordinary[structure.jumped(learner, ordinary) == 0]
    if len(ordinary) >= settings.fewest_to_choose:
        structure = _warped(structure, ordinary, learner, settings)
    if support.levels or support.spike is not None:  # a change may show in their chance alone
        charted = runs[(runs.values >= support.chart[0]) & (runs.values <= support.chart[1])]
        structure = replace(structure, eras=_eras(structure, charted, learner, settings, gradual=False))
    else:
        structure = replace(structure, eras=_eras(structure, ordinary, learner, settings, gradual=True))
    if len(ordinary) < settings.fewest_to_choose:
        return structure
    steady, ordinary, targets = (
        ordinary,
        ordinary.in_eras(structure.eras),
        standardised(structure.warp(ordinary.values))[0],
    )
    even = structure.location(learner, ordinary, targets, settings)
    if _is_exact(ordinary, targets, even, settings):
        structure = replace(structure, exact=True)
        even = structure.location(learner, ordinary, targets, settings)
    elif len(targets) >= settings.fewest_to_weigh:
        other = replace(structure, weighted=True).location(learner, ordinary, targets, settings)
        if even.left_out.misfit(targets) - other.left_out.misfit(targets) > settings.clearly:
            structure, even = replace(structure, weighted=True), other
        skew = abs(np.mean(even.left_out.scores(targets) ** 3))
        enough = len(targets) >= settings.fewest_for_skew
        structure = replace(
            structure,
            skewed=bool(
                enough
                and skew > max(settings.clear_skew * np.sqrt(6 / (ordinary.design.seed.max() + 1)), settings.mild_skew)
            ),
        )
    if len(structure.eras) > 1 and (structure.weighted or structure.skewed):  # time may only have stood for the noise
        without = replace(structure, eras=()).location(learner, steady, targets, settings)
        if (
            without.left_out.misfit(targets)
            - structure.location(learner, ordinary, targets, settings).left_out.misfit(targets)
            < settings.drift
        ):
            structure, ordinary, even = replace(structure, eras=()), steady, without
    return replace(structure, state=_state_use(ordinary, targets, even.left_out, learner, settings))


def _offsets(learner: Learner, runs: Runs) -> tuple[Vector, Vector]:
    """Each run's distance from what the ordinary others predict: in its own units, and in robust deviations.

    Outliers mask each other, so all suspects are set aside, and then judged by a fit to the other runs.
    """
    (targets, _, spread), trusted = standardised(runs.values), np.ones(len(runs), dtype=bool)
    for step in range(3):
        fit = learner.fit(
            f"location screened {step}", runs[trusted].design, targets[trusted], priors.LOCATION
        ).regression
        means, variances = np.empty((2, len(runs)))
        means[trusted], variances[trusted] = fit.leave_one_out, fit.leave_one_out_variance
        means[~trusted], variances[~trusted], _ = fit.predict(runs.inputs[~trusted])
        scores = (targets - means - np.median(targets - means)) / np.sqrt(fit.noise[0] + variances)
        scores /= np.median(np.abs(scores)) / 0.6745 + 1e-12
        trusted = np.abs(scores) < 3
    return spread * (targets - means), scores


def _jump(plain: Structure, runs: Runs, learner: Learner, settings: Settings) -> float:
    """A second mode of the errors: several far ones of about one size. The end of a long tail is no such thing."""
    targets = standardised(runs.values)[0]
    scores = plain.location(learner, runs, targets, settings).left_out.scores(targets)
    side = np.sign(np.sum(scores**3))
    by_seed = np.zeros(max(runs.design.seed.max() + 1, 3))  # one seed's bad luck is one event, in however many runs
    np.maximum.at(by_seed, runs.design.seed, side * scores)
    third, _, first = np.sort(by_seed)[-3:]
    if third < max(2.2, 0.7 * first) or np.mean(side * scores**3) < settings.mild_skew:
        return 0.0
    offsets, scores = _offsets(learner, runs)
    if len(np.unique(runs.seeds[far := side * scores > 4.5])) < 3:
        return 0.0
    low, middle, high = np.quantile(side * offsets[far], [0.25, 0.5, 0.75])
    return float(side * middle) if high - low < 0.4 * middle and np.median(side * scores[far]) > 7 else 0.0


def _warped(structure: Structure, runs: Runs, learner: Learner, settings: Settings) -> Structure:
    """Stronger warps are tried for as long as each predicts left-out runs better, in their own units."""
    best, least = structure, np.inf
    for warp in candidate_warps(runs.values, settings.warp_widths, settings.lopsided):
        targets, _, spread = standardised(warp(runs.values))
        other = replace(structure, warp=warp)
        location = other.location(learner, runs, targets, settings)
        misfit = location.process.cost if settings.by_evidence else location.left_out.misfit(targets)
        misfit += np.log(spread / warp.slope(runs.values)).sum() + settings.warp_cost * bool(warp)
        if misfit > least + settings.warp_cost * (not best.warp):
            break
        if misfit < least:
            best, least = other, misfit
    return best


def _eras(structure: Structure, runs: Runs, learner: Learner, settings: Settings, *, gradual: bool) -> tuple[int, ...]:
    """Time is an input if that makes the runs clearly likelier: as a step at each confirmation, or as a drift."""
    times = np.sort(runs.times)
    offers: dict[tuple[int, ...], float] = {
        (each,): settings.refutation for each in runs.checks if times[0] < each <= times[-1]
    }
    if gradual and len(times) >= settings.fewest_for_drift:
        offers[tuple(np.unique(times[np.linspace(0, len(times), _MOST_ERAS + 1).astype(int)[1:-1]]).tolist())] = (
            settings.drift
        )
    offers = {eras: needed for eras, needed in offers.items() if eras and needed < np.inf}
    if not offers or not np.ptp(runs.values):
        return ()
    targets = standardised(structure.warp(runs.values))[0]
    plain = structure if gradual else replace(structure, warp=Warp(0, -1))  # under another name

    def costs(eras: tuple[int, ...]) -> Vector:
        """By the evidence, and by left-out runs: time can explain a lone outlier, but not predict it."""
        location = replace(plain, eras=eras).location(learner, runs.in_eras(eras), targets, settings)
        return np.array([location.process.cost, location.left_out.misfit(targets)])

    steady = costs(())
    gains = {eras: np.min(steady - costs(eras)) - needed for eras, needed in offers.items()}
    return max(gains, key=gains.__getitem__) if max(gains.values()) > 0 else ()


def _is_exact(runs: Runs, targets: Vector, even: Location, settings: Settings) -> bool:
    """Whether no repeat differs, and either the kernel finds no noise or the ties are too many to be luck.

    A tie is strong evidence only where different settings seldom tie. And a shop that sells out twice makes the same
    profit twice, so some tie must lie above what the other settings predict, and some below.
    """
    keys, kernel = setting_keys(runs.inputs), even.process.regression.kernel
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    if not settings.believes_no_noise or not runs.repeats_agree or not np.ptp(targets):
        return False
    if kernel.noise + kernel.own < settings.no_noise:
        return True
    if np.sum(counts > 1) < 2:
        return False
    ties = np.unique(runs.values[firsts], return_counts=True)[1]
    chance = (np.sum(ties[ties > 1]) + 1) / (len(firsts) + 1)
    smooth = LearnedKernel(np.full(runs.inputs.shape[1], 0.4 * runs.inputs.shape[1] ** 0.5), 0.3, 0.3, 0.1)
    errors = targets[firsts] - regress(smooth, Design.of(runs.inputs[firsts]), targets[firsts]).leave_one_out
    tied = errors[counts > 1] / errors.std()
    return bool(np.sum(counts - 1) * -np.log(chance) > settings.tie_evidence and min(-tied.min(), tied.max()) > 0.7)


def _state_use(runs: Runs, targets: Vector, direct: LeftOut, learner: Learner, settings: Settings) -> StateUse | None:
    """The few directions that move the value most, and the blend of the two estimates that predicts best.

    The state counts only if a run's own state predicts its value clearly better than its controls do. One that merely
    moves with the controls fits the runs too, but hides whatever else the controls change.
    """
    if not (settings.state_coordinates and runs.states.size):
        return None
    found = directions(runs.inputs, targets, runs.states)
    states = project(runs.states, found)
    stated = ~np.isnan(states).any(axis=1)
    if not found.shape[1] or stated.sum() < settings.fewest_to_choose:
        return None
    design, known = runs[stated].design, to_unit(states[stated])
    # Repeats of a setting or two, as in a confirmation, cannot show how the state moves with the controls.
    if len(design.inputs) < min(settings.fewest_to_choose, len(runs.design.inputs)):
        return None
    fit = learner.fit("value by whole state", Design.of(known), targets[stated], priors.VALUE_BY_STATE).regression
    flattened = (np.where(only, known.mean(axis=0), known) for only in np.eye(known.shape[1], dtype=bool))
    effects = np.array([np.std(fit.mean(each) - fit.fitted) for each in flattened])
    kept = np.argsort(-effects, kind="stable")[: settings.state_coordinates]
    kept = kept[effects[kept] >= min(settings.weakest_state * effects.max(), np.sqrt(fit.noise[0]))]

    def is_simpler_logged(axis: int, raw: Vector) -> bool:
        def misfit(logged: bool) -> float:
            column = coordinate(raw, logged)[0]
            state = Location(learner, f"state{axis} {logged}", design, column, priors.STATE, settings)
            return state.left_out.misfit(column) + logged * column.sum()

        return bool(
            settings.logs_states
            and raw.min() >= 0
            and np.quantile(raw, 0.1) < 0.2 * np.quantile(raw, 0.9)
            and misfit(True) < misfit(False) - settings.clearly
        )

    use = StateUse(found[:, kept], tuple(map(is_simpler_logged, range(len(kept)), states[np.ix_(stated, kept)].T)))
    through = ThroughState(learner, runs, targets, use, settings)
    if direct.misfit(targets) - through.given_state.misfit(targets) < settings.clearly:
        return None
    deviation = np.sqrt(direct.noise + direct.variance)
    lead, error = (through.left_out.mean - direct.mean) / deviation, (targets - direct.mean) / deviation
    weight = (lead @ error + settings.state_trust) / (lead @ lead + settings.state_trust)
    return replace(use, weight=min(float(weight), 1.0)) if weight > 0 else None
