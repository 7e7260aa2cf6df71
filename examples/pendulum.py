"""Policy search: three gains that swing Gymnasium's pendulum up from a random start.

One run is one rollout, and its summary is the state. Install Gymnasium with `pip install ".[examples]"`.
"""

import gymnasium
import numpy as np

import kembo

SPACE = {"angle": kembo.Real(-20, 0), "speed": kembo.Real(-4, 4), "pump": kembo.Real(-4, 4)}


def rollout(gains, seed):
    with gymnasium.make("Pendulum-v1") as pendulum:
        seen, _ = pendulum.reset(seed=seed)
        total, squares = 0.0, []
        for _ in range(200):
            cos, sin, speed = seen
            torque = np.clip(gains["angle"] * sin + gains["speed"] * speed + gains["pump"] * cos * speed, -2, 2)
            squares.append((np.arctan2(sin, cos) ** 2, speed**2, torque**2))
            seen, reward, *_ = pendulum.step(np.array([torque], dtype=np.float32))
            total += float(reward)
    return kembo.Outcome(total, state=dict(zip(("tilt", "motion", "effort"), np.mean(squares, axis=0), strict=True)))


def main(budget=60):
    study = kembo.Study(SPACE, direction="maximize", seed=0)
    study.optimize(rollout, budget=budget)
    print(best := study.recommend())
    check = np.mean([rollout(best.params, seed).value for seed in range(50)])
    print(f"Mean return of 50 fresh rollouts: {check:.0f}")
    return check


if __name__ == "__main__":
    main()
