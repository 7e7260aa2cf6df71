"""What a reader of an estimate should be wary of."""

import numpy as np

from kembo._arrays import Indices, Vector
from kembo.models.extremes import off_the_chart
from kembo.models.functional import Functional
from kembo.models.output import Output
from kembo.objectives import Probability
from kembo.policies.adaptive.inputs import Readings
from kembo.policies.goal import Goal, Results
from kembo.runs.history import History

_TAIL_RUNS = 5  # runs in a tail that show it
_OWN_SEEDS = 0.8  # with fewer seeds than this for each run that is modelled, their shared luck matters
_DRIFT = 3.5  # standard errors; more than is usual, since nobody asked


def notes(
    output: Output, readings: Readings, history: History, goal: Goal, point: Vector, control: Vector
) -> list[str]:
    """`control` is the model's input at the `point`."""
    usable = readings.usable
    said = _unusable(usable, goal) + _unseen_tail(output, goal, control) + _drift(output, readings.ids)
    said += _far_threshold(usable, goal) + _not_random(output, goal, readings.if_exact(point[None])[0])
    if not np.ptp(usable.values):
        said.append(f"every {_result(goal)} so far is the same, so no setting stands out.")
    if (seeds := len(np.unique(history.seeds[readings.ids]))) < _OWN_SEEDS * len(readings.ids):
        said.append(
            f"the {len(usable.ids)} runs have only {seeds} different seeds between them, so the estimate and its "
            "interval describe those seeds. New seeds may give other results."
        )
    if (huge := off_the_chart(usable.values)).any():
        said.append(
            f"{_trials(usable.ids[huge])} gave results far beyond the others, such as {usable.values[huge][0]:g}. "
            "They count in full; if they only mark runs that gave no result, retract them and fail them instead."
        )
    return said


def _trials(ids: Indices) -> str:
    return f"trial {ids[0]}" + (f" and {len(ids) - 1} more" if len(ids) > 1 else "")


def _result(goal: Goal) -> str:
    of = goal.objective.of
    return "result" if of is None else f"reading of {getattr(of, '__name__', of)}"


def _unusable(usable: Results, goal: Goal) -> list[str]:
    causes = {
        f"lacked the state that the {goal.objective} needs": usable.missing,
        "gave a number too large to be a result": usable.stand_ins,
    }
    return [
        f"{_trials(ids)} {cause}. Such runs count as failed: the estimate leaves them out, and the search avoids "
        "their settings."
        for cause, ids in causes.items()
        if len(ids)
    ]


def _unseen_tail(output: Output, goal: Goal, control: Vector) -> list[str]:
    share, count = goal.objective._tail_share, len(output.runs)
    if share >= 0.5 or output.body is None:
        return []
    log_scale = output.latents(control[None])[len(output.parts) + 1]
    near = min(float(log_scale.noise[0] / max(log_scale.variance[0], 1e-12)), count)
    if count * share >= _TAIL_RUNS and near * share >= 1:
        return []
    return [
        f"too few runs to see {goal.objective._tail_name}: about {near:.0f} bear on this setting, "
        f"and {_TAIL_RUNS / share:.0f} would show it. Rare results may be missing."
    ]


def _far_threshold(usable: Results, goal: Goal) -> list[str]:
    """Further from the results than they are from each other, which is often a slip in the units."""
    objective, least, most = goal.objective, usable.values.min(), usable.values.max()
    if not isinstance(objective, Probability) or least == most:
        return []
    if 2 * least - most <= objective._threshold <= 2 * most - least:
        return []
    return [
        f"no run comes near the threshold of the {objective}: they lie between {least:.4g} and {most:.4g}. "
        f"Check its units. The estimate assumes that no rare result lies so far out, though {len(usable.ids)} runs "
        "cannot rule one out."
    ]


def _not_random(output: Output, goal: Goal, exact: float) -> list[str]:
    """Runs often tie between rare events, so ties prove nothing once one is seen, or when a tail is asked about."""
    if np.isnan(exact) or output.body is None or output.body.is_formula or output.parts:
        return []
    if not Functional(goal.reward).is_mean:
        return []
    return [
        f"no repeat of a setting has given another {_result(goal)}, but the estimate still allows for luck. If there "
        f"is none, go by the runs themselves: this setting gave {exact:g}. If there should be, check that each run "
        "uses its own seed."
    ]


def _drift(output: Output, ids: Indices) -> list[str]:
    if output.body is None:
        return []
    slope, error = output.drift(ids.astype(float))
    if abs(slope) < _DRIFT * error:
        return []
    return [
        f"results drift: whatever the setting, they {'rise' if slope > 0 else 'fall'} by about "
        f"{abs(slope):.2g} from one trial to the next. The estimate takes no account of that, "
        "so new runs will differ from it."
    ]
