"""The size of the errors, as it varies with the inputs."""

import numpy as np
import pytest

from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import Learner
from kembo.gp.scale import Scale


@pytest.mark.parametrize("seed", range(5))
def test_a_scale_follows_the_runs_and_is_not_carried_far_past_them(seed):
    rng = np.random.default_rng(seed)
    u = np.sort(0.4 * rng.random(80))
    design, learner = Design.apart(u[:, None]), Learner(200)
    sizes = np.exp(10 * u) * rng.exponential(size=80)
    scale = Scale(sizes, lambda targets, noise: learner.fit("scale", design, targets, priors.SIDE, noise).regression)
    assert np.median(np.abs(np.log(scale.fitted) - 10 * u)) < 0.4

    mean, variance, _ = scale.logs.predict(np.linspace(0.5, 1, 6)[:, None], 0)
    feared = mean + 2 * np.sqrt(variance)
    assert feared.max() > scale.logs.fitted.max() + np.log(3)
    assert scale.fitted.max() < scale.of(feared).max() < 2 * scale.fitted.max()
