import random

import kembo


def fire(params, seed):
    luck, own = random.Random(seed).random(), random.Random(seed + int(params["heat"])).random()
    strength = params["heat"] / 20 + params["soak"] + 4 * luck + own
    state = {"fuel": params["heat"] / 100 + own, "cracks": 3 * luck}
    return kembo.Outcome(strength, state=state, context={"humidity": 30 + seed % 40})


def cool(params, seed):
    noise = random.Random(seed)
    if params["rate"] > 0.9:
        raise kembo.Failed("cracked")
    return {"heat": [100 * (1 - params["rate"]) ** hour + noise.random() for hour in (1, 2, 3)]}
