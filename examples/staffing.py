"""Staff a call centre's four shifts at the least cost, so that it meets its service level on nine days in ten.

The level is met if at most 20% of a day's calls wait over 30 seconds. The search ends with fresh days that test its
answer against today's roster. The simulator is Ciw. Install it with `pip install ".[examples]"`.
"""

import ciw

import kembo

WAGES = {"early": 88, "midday": 80, "afternoon": 80, "evening": 104}  # for one agent's four hours
CALLS_AN_HOUR = [12, 26, 52, 46, 34, 40, 22, 10]  # on an average day, two hours at a time
CLOSE, PROMPT = 16 * 60, 0.5  # times are in minutes

SPACE = {shift: kembo.Int(2, 12) for shift in WAGES}
TODAY = dict.fromkeys(WAGES, 8)
SERVICE_LEVEL = kembo.OutcomeConstraint(kembo.Probability(of="late", above=0.2), at_most=0.1)


def work_a_day(roster, seed):
    """The seed alone decides the calls and their lengths, so two rosters can face the very same day."""
    ciw.seed(seed)
    demand = ciw.rng.gamma(100, 0.01)  # days differ by about 10%
    rates = [demand * calls / 60 for calls in CALLS_AN_HOUR]
    arrivals = ciw.dists.PoissonIntervals(rates, endpoints=list(range(120, CLOSE + 1, 120)), max_sample_date=CLOSE)
    end = CLOSE + 120  # the evening shift clears the queue
    centre = ciw.Simulation(
        ciw.create_network(
            arrival_distributions=[arrivals],
            service_distributions=[ciw.dists.Lognormal(1.6, 0.6)],  # six minutes on average
            number_of_servers=[ciw.Schedule([roster[shift] for shift in WAGES], shift_end_dates=[240, 480, 720, end])],
        )
    )
    centre.simulate_until_max_time(end)
    prompt = sum(call.waiting_time <= PROMPT for call in centre.get_all_records())
    late = 1 - prompt / centre.nodes[0].number_of_individuals  # a call that is never answered is late too
    return kembo.Outcome(sum(wage * roster[shift] for shift, wage in WAGES.items()), state={"late": late})


def main(budget=150, fresh_runs=400, seed=0):
    study = kembo.Study(SPACE, direction="minimize", constraints=[SERVICE_LEVEL], seed=seed)
    study.optimize(work_a_day, budget=budget)
    print(study.recommend())
    print(confirmation := study.confirm(work_a_day, budget=fresh_runs, against=TODAY))
    return confirmation


if __name__ == "__main__":
    main()
