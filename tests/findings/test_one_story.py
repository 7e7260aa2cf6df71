"""The text and the page say nothing that the JSON does not, over seeded random studies of every kind."""

import json
import re
from itertools import product

import numpy as np
import pytest

import kembo

NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")
LIMIT = kembo.OutcomeConstraint(kembo.Mean(of="waste"), at_most=1.3)
ALWAYS = kembo.OutcomeConstraint(kembo.WorstCase(kembo.Mean(of="waste")), at_most=1.5)
DAYS = [{"load": 0.1, "weight": 6}, {"load": 0.4, "weight": 3}, {"load": 0.9, "weight": 1}]
RULES = [kembo.ExpressionConstraint("gas != 'argon' or x * x < 0.5"), kembo.CardinalityConstraint(["x"], at_least=1)]
DESCRIBED = kembo.Choice(["air", "neon", "argon"], descriptors={"air": [29], "neon": [20], "argon": [40]})
KINDS = {
    "rules": {"constraints": RULES, "gas": DESCRIBED, "baseline": True},
    "plain": {},
    "limit": {"constraints": [LIMIT], "baseline": True, "confirm": True},
    "tail": {"objective": kembo.CVaR(tail=0.25), "baseline": True},
    "chance": {"objective": kembo.Probability(above=250), "confirm": True},
    "front": {"objective": [kembo.Mean(), kembo.Mean(of="waste", direction="minimize")], "baseline": True},
    "conditions": {"context": {"load": kembo.Real(0, 1)}, "constraints": [LIMIT], "baseline": True},
    "target": {"objective": kembo.Target(260), "baseline": True, "confirm": True},
    "window": {"objective": kembo.Probability(between=(220, 260)), "scenarios": DAYS},
    "scenarios": {"scenarios": DAYS, "constraints": [LIMIT], "baseline": True, "confirm": True},
    "worst": {"objective": kembo.WorstCase(kembo.Mean()), "scenarios": DAYS, "constraints": [ALWAYS], "baseline": True},
}


def random_study(seed, *, baseline=False, confirm=False, gas=None, **options):
    rng = np.random.default_rng(seed)
    best, noise = rng.random(), rng.uniform(2, 20)

    def simulate(params, seed):
        own = np.random.default_rng(seed)
        load = params.get("load", own.random())
        value = 200 + 170 * (params["x"] - best) ** 2 + 23 * (params["gas"] == "neon") + 31 * load
        state = {"waste": 1.4 * params["x"] + load + own.normal(0, 0.03)}
        return kembo.Outcome(
            value + own.normal(0, noise), state=state, context={"load": load} if "context" in options else None
        )

    settings = [{"x": rng.random(), "gas": ["air", "neon"][run % 2]} for run in range(rng.integers(18, 24))]
    space, direction = (
        {"x": kembo.Real(0, 1), "gas": gas or kembo.Choice(["air", "neon"])},
        ["minimize", "maximize"][seed % 2],
    )
    study = kembo.Study(space, direction=direction, baseline=settings[0] if baseline else None, seed=seed, **options)
    for params in settings:
        trial = study.ask(params=params)
        study.tell(trial, simulate(trial.params | trial.context, trial.seed))
    study.fail(study.ask(params=settings[1] | {"x": 0.5}), "jam") if seed % 3 == 0 else study.ask(params=settings[2])
    if confirm:
        study.confirm(simulate, budget=24, progress=False)
    return study


def leaves(content):
    if isinstance(content, dict | list):
        yield from (
            leaf for each in (content.values() if isinstance(content, dict) else content) for leaf in leaves(each)
        )
    else:
        yield content


def unexplained(words, content):
    """The numbers that are no rounding of one of the JSON's numbers, or of its percentage, and in none of its words."""
    sizes = [abs(each) for each in leaves(content) if isinstance(each, int | float)]
    sizes = np.array(
        [
            *sizes,
            *(100 * each for each in sizes if each <= 1),
            sum(content["counts"].values()),
            *map(len, (content["scenarios"], content["choices"])),
        ]
    )
    quoted = {text for each in leaves(content) if isinstance(each, str) for text in NUMBER.findall(each)}
    for text in set(NUMBER.findall(re.sub(r"over 99%|under (0.0)?1%", "", words))) - quoted:
        digits, _, power = text.replace(",", "").partition("e")
        places = len(digits.partition(".")[2]) if "." in digits else len(digits.rstrip("0") or "0") - len(digits)
        value, unit = float(text.replace(",", "")), 10.0 ** (int(power or 0) - places)
        floored = f"{text}%" in words and np.any(np.floor(sizes) == value)
        if np.abs(sizes - value).min() > 0.5001 * unit and not floored:
            yield text


@pytest.mark.parametrize(("seed", "kind"), [*enumerate(KINDS)])
def test_every_number_and_verdict_in_the_text_and_the_page_is_one_of_the_jsons(read, seed, kind):
    study = random_study(seed, **KINDS[kind])
    found = kembo.findings_of(study)
    content, text, page = json.loads(json.dumps(found.to_dict(), allow_nan=False)), str(found), read(found)
    verdicts, sections = content.pop("verdicts"), content.pop("sections")

    for verdict, words in product(verdicts.values(), (text, page)):
        assert re.search(r"\W+".join(re.escape(verdict[key]) for key in ("question", "answer", "text")), words)
    assert text.count("?") == sum(each.count("?") for each in leaves(verdicts))
    for heading, section in sections.items():
        assert f"{heading} {section['text']}" in page

    # The verdicts and the sections' words are left out of the JSON here, so they cannot vouch for themselves.
    assert list(unexplained(text, content)) == []
    assert list(unexplained(page[: page.index(next(iter(sections)))], content)) == []
    assert list(unexplained(page, content | {"sections": sections})) == []
    assert list(unexplained(f"{text} 987.654", content)) == ["987.654"]

    own = study.recommend(objective=found.objectives[0])
    assert [content["recommendation"][key] for key in ("params", "estimate")] == [own.params, own.estimate]
