"""The ordinary runs of an output, in standard units: result = location(u) + scale(u) * residual.

It takes one of two forms. If the errors look symmetric, the location is the mean and there is one scale. If they are
skewed, the location is a robust centre with a scale for each side, so that windfalls cannot pass for risk.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief, Query, believe
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.location import CLEARLY, NORMAL_SIZE, LeftOut, MeanLocation, RobustLocation, slope_beside
from kembo.models.scale import SIDE_PRIOR, SPREAD_PRIOR, Scale, WithLevel, skewed_scores
from kembo.models.shape import Shape
from kembo.models.state import ThroughState, through_state
from kembo.models.state_spread import StateSpread, explained

_STATE_TRUST = 4  # the prior precision of the state's weight, about 1: where the runs cannot tell, it is trusted
_CLEAR_EFFECT = 3  # standard errors
_LEAST_SHARE = 0.1  # a state that would guide the scales less is not worth its time
_FEWEST_FOR_SKEW = 20
_SKEW_DOUBT = 2  # times the standard error, since the threshold only roughly says which form is better
_LEVEL_SPAN = 2.25  # as an input, where a control's is 1: risk follows the level more often than any one control
_FORMULA_ERROR = 0.01  # of left-out values, in standard units
_PRIOR_RUNS = 2  # the weight of the location's noise in the errors' sizes, which a few runs cannot give
_OTHER_SIDE, _ORDINARY = 0.3, 2  # the weight, in one side's scale, of the other's errors up to this many deviations


class Body:
    """The scales and the shape are fitted when first needed, since the mean may need neither.

    A search for anything but the mean is `guarded`, because it acts on the model long before the runs can show a tail.
    It takes the skewed form from the start, and has its own guard against errors that are rare rather than small.
    """

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        controls: Matrix,
        values: Vector,
        states: Matrix,
        prior: KernelPrior,
        *,
        guarded: bool,
    ) -> None:
        self._hyperparameters, self._controls, self._values, self._states = hyperparameters, controls, values, states
        self._prior, self._guarded = prior, guarded
        self.skewed = skewed = guarded or hyperparameters.estimate("skewed", self._skew) > 0
        self.direct = RobustLocation(hyperparameters, controls, values, prior.own) if skewed else self._least_squares
        self.with_level = WithLevel(self.direct.regression, _LEVEL_SPAN)
        self._weight = float(np.clip(hyperparameters.estimate("state weight", self._weigh), 0, 1))
        # The state and least squares estimate the mean itself, so only the rest needs the scales to reach it.
        self._off_centre = (1 - self._weight) * skewed

    @cached_property
    def _least_squares(self) -> MeanLocation:
        return MeanLocation(self._hyperparameters, "location", self._controls, self._values, self._prior)

    @property
    def is_formula(self) -> bool:
        """Whether the controls all but determine the values, as they do a price. Then there is no noise to model."""
        return bool(np.std(self._values - self._least_squares.regression.leave_one_out) < _FORMULA_ERROR)

    @cached_property
    def _through(self) -> ThroughState | None:
        return through_state(self._hyperparameters, self._controls, self._values, self._states)

    def _skew(self) -> tuple[float, float]:
        """How far the skewness of the least-squares errors is past the threshold, and its standard error."""
        if len(self._values) < _FEWEST_FOR_SKEW or self.is_formula:
            return -1.0, 0.0
        excess, error = LeftOut.of(self._least_squares.regression).skew(self._values)
        return excess, _SKEW_DOUBT * error

    def _weigh(self) -> tuple[float, float]:
        """The blend of the two estimates of the mean that predicts left-out runs best, and its standard error.

        The state counts only if a run's own state predicts its value clearly better than its controls do. One that
        merely moves with the controls fits the runs too, but hides whatever else the controls change.
        """
        if not self._states.size or self.is_formula or self._through is None:
            return 0.0, 0.0
        direct = LeftOut.of(self._least_squares.regression)
        if direct.misfit(self._values) - self._through.given_state.misfit(self._values) < CLEARLY:
            return 0.0, 0.0
        through = self._through.left_out
        deviation = np.sqrt(direct.noise + direct.variance)
        lead, error = (through.mean - direct.mean) / deviation, (self._values - direct.mean) / deviation
        precision = lead @ lead + _STATE_TRUST
        return float((lead @ error + _STATE_TRUST) / precision), float(precision**-0.5)

    def location(self, controls: Matrix, query: Query) -> tuple[Belief, Matrix]:
        """The belief about the location, and the inputs of the scales and the shape at these controls."""
        belief = self.direct.believe(controls, query)
        inputs = self.with_level(controls, belief.mean)
        if self._weight and self._through:
            belief = belief.blend(self._through.believe(controls, query), self._weight)
        return belief, inputs

    def spread(self, controls: Matrix, inputs: Matrix, query: Query, *, mean_only: bool) -> list[Belief]:
        """Beliefs about the log scales and then the tilts, or as many as the mean depends on."""
        if mean_only and not self._off_centre:
            return []
        scales = [believe(scale.logs, inputs, query) for scale in self.scales]
        if self._guide:
            pairs = zip(scales, self._guide.offsets(controls), strict=True)
            scales = [each._replace(mean=each.mean + offsets) for each, offsets in pairs]
        return scales + [believe(fit, inputs, query) for fit in ([] if mean_only else self.shape.tilts)]

    @cached_property
    def _guide(self) -> StateSpread | None:
        """The scales follow the state as far as the mean does, and as far as the state explains the noise."""
        cache, through = self._hyperparameters, self._through if self._weight else None
        if through is None:
            return None
        trust = float(np.clip(cache.once("state weight", self._weigh)[0], 0, 1))
        share = cache.once("state share", lambda: trust * explained(through))
        return StateSpread(through, share, two_sided=self.skewed) if share > _LEAST_SHARE else None

    @property
    def own_variance(self) -> float:
        """That of a setting's own effect, which repeats share and neighbours do not."""
        kernel = self.direct.regression.kernel
        return kernel.own * kernel.spread**2

    def fields(self, latents: Sequence[Belief], scores: Matrix) -> list[Matrix]:
        """The location and the latents of `spread`, at these standard normal scores."""
        scales = range(1, 1 + len(self.scales)) if len(latents) > 1 else ()
        return [
            latent.at(skewed_scores(latent, row) if index in scales else row)
            for index, (latent, row) in enumerate(zip(latents, scores, strict=True))
        ]

    def mean(self, fields: list[Matrix]) -> Matrix:
        if not self._off_centre:
            return fields[0]
        below, above = self._sides(fields)
        return fields[0] + self._off_centre * (above - below)

    def deviations(self, fields: list[Matrix], rng: np.random.Generator | None) -> tuple[Matrix, Matrix]:
        """Atoms about the mean, and their weights."""
        atoms, weights = self.shape.sample(fields[1 + len(self.scales) :], len(fields[0]), rng)
        below, above = (side[..., None] for side in self._sides(fields))
        return atoms * np.where(atoms < 0, below, above) - (above - below), weights

    def _sides(self, fields: list[Matrix]) -> tuple[Matrix, Matrix]:
        """The expected shortfall below the location, and the expected excess above it."""
        below, above = self._side_sizes
        return below * self.scales[0].of(fields[1]), above * self.scales[-1].of(fields[len(self.scales)])

    def effect(self, column: Vector) -> tuple[float, float]:
        """The slope of the values against this column that the controls do not explain, and its standard error.

        A kernel that was learned without the column has absorbed some of its effect, so a clear one is measured again.
        """
        slope, error = slope_beside(self.direct.regression, self._values, column)
        if abs(slope) < _CLEAR_EFFECT * error:
            return slope, error
        rest = self._hyperparameters.fit("less an effect", self._controls, self._values - slope * column, self._prior)
        return slope_beside(rest, self._values, column)[0], error

    def _blended(self, weight: float) -> LeftOut:
        direct = LeftOut.of(self.direct.regression)
        return direct.blend(self._through.left_out, weight) if weight and self._through else direct

    @cached_property
    def left_out(self) -> LeftOut:
        return self._blended(self._weight)

    @property
    def left_out_scales(self) -> list[LeftOut]:
        """The log scales at each run, as the other runs give them."""
        fits = [LeftOut.of(scale.logs) for scale in self.scales]
        return [fit._replace(mean=fit.mean + scale.offsets) for fit, scale in zip(fits, self.scales, strict=True)]

    @cached_property
    def _errors(self) -> Vector:
        """The state says nothing of a robust centre, so then it counts only as far as it guides the scales."""
        fit = self._blended(self._guide.share if self._guide else 0) if self.skewed else self.left_out
        return fit.errors(self._values)

    @cached_property
    def scales(self) -> list[Scale]:
        """One for both sides, or the lower side's and then the upper's."""
        errors, guide = self._errors, self._guide
        if isinstance(self.direct, RobustLocation):
            # Ordinary runs on the other side tell of the spread too, which steadies it where few have fallen here.
            others = _OTHER_SIDE * np.minimum(np.abs(errors), _ORDINARY * self.direct.deviations)
            lower, upper = (np.where(side * errors > 0, np.abs(errors), others) for side in (-1, 1))
            sizes, prior, rare = {"lower scale": lower, "upper scale": upper}, SIDE_PRIOR, not self._guarded
        else:
            share, expected = _PRIOR_RUNS / (len(errors) + _PRIOR_RUNS), NORMAL_SIZE * np.sqrt(self.left_out.noise)
            sizes, prior, rare = {"scale": (1 - share) * np.abs(errors) + share * expected}, SPREAD_PRIOR, False
        prior, offsets = (guide.narrowed(prior), guide.at_runs) if guide else (prior, np.zeros((len(sizes), 1)))
        return [
            Scale(self._hyperparameters, name, self._inputs, each, prior, rare=rare, offsets=row)
            for (name, each), row in zip(sizes.items(), offsets, strict=True)
        ]

    @cached_property
    def _residuals(self) -> Vector:
        below, above = (scale.of(scale.logs.fitted + scale.offsets) for scale in (self.scales[0], self.scales[-1]))
        residuals = self._errors / np.where(self._errors < 0, below, above)
        return residuals if len(self.scales) > 1 else residuals - residuals.mean()

    @cached_property
    def _side_sizes(self) -> tuple[float, float]:
        if len(self.scales) == 1:
            return 0.5, 0.5
        errors = self._errors
        below, above = (
            float(np.mean(np.maximum(side * errors, 0) / scale.of(scale.logs.leave_one_out + scale.offsets)))
            for side, scale in zip((-1, 1), self.scales, strict=True)
        )
        return below, above

    @cached_property
    def shape(self) -> Shape:
        return Shape(self._hyperparameters, self._inputs, self._residuals)

    @property
    def _inputs(self) -> Matrix:
        return self.with_level(self._controls, self.with_level.at_runs)
