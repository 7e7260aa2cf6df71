"""The default's tuned numbers, each with its reason. benchmarks/league/ablation.py measures what each rule gains.

Evidence is in nats. Unless a reason says otherwise, sizes are in standard deviations of the output's results.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Choosing a structure. A form with more freedom needs more runs before it can be told from luck.
    fewest_to_choose: int = 6
    fewest_to_warp: int = 10  # settings, since a wall is a feature of the landscape
    fewest_to_weigh: int = 12
    fewest_for_drift: int = 16
    fewest_for_skew: int = 20
    fewest_to_tilt: int = 30
    clearly: float = 3.0  # the evidence on which a form replaces a plainer one: odds of 20 to 1
    warp_cost: float = 2.0  # less for a warp, which does little harm where it is not needed
    warp_widths: tuple[float, ...] = (3.0, 1.0, 0.3)  # in lengths of the results' short side
    lopsided: float = 1.5  # the long side over the short one, from which a warp is tried
    refutation: float = 2.0  # for a change at a confirmation, which is one test planned beforehand
    drift: float = 6.0  # for a change at any time: a guided search makes time look like a control
    weighing: bool = True  # or the noisiest runs would decide the location
    clear_skew: float = 1.5  # standard errors of the errors' skewness: few, as a search shuns the tail that it sees
    mild_skew: float = 0.4  # under this skewness, least squares is as good as a robust centre
    mild_skew_if_shared: float = 0.9  # a robust centre weighs a seed's runs unevenly, so its luck cancels less
    rough: float = 0.02  # the p-value at which repeats agree too well for the errors to be noise

    # Believing that there is no noise. These are shares of the results' variance.
    no_noise: float = 1e-4  # unexplained, which needs no repeat to vouch for it
    little_noise: float = 0.01  # which needs one that tied
    smooth: float = 0.1  # left-out errors under this show that the fit has not just threaded itself through the runs
    tie_evidence: float = 5.0  # from ties alone, where the landscape is rough

    # The location, the scales and the shape.
    trimmed: float = 0.05  # of each tail, for a robust centre's first fit
    degrees_of_freedom: float = 5  # of its Student's t: an outlier keeps some say
    agreeing: float = 10  # times the range of a setting's results: the error of one of them is seldom larger
    size_floor: float = 0.3  # of the median error, so that a lucky small one does not pass for a quiet place
    level_span: float = 2.25  # of the location as an input of the scales, where a control's is 1
    local_doubt: float = 2.0  # sd of the log of the kernel's variance near a setting: one kernel rounds off a peak
    prior_runs: float = 2  # of the typical size, among the sizes from which a scale is fitted
    variance_power: float = 1.25  # Tweedie's: a side's scale may be small because its errors are rare
    even_power: float = 1.75  # likewise for one scale on both sides, where a quiet stretch may hide rare losses
    normal_runs: float = 6  # imagined ones, which smooth the shape of a few residuals

    # Chances.
    unseen_events: float = 0.3  # a chance that expects fewer in all the runs counts as none
    misplaced: float = 0.2  # of the events, on the wrong side of a boundary that is still taken to determine them
    stray_failures: float = 1.5  # as many say nothing of a setting, or one lost job would void every answer

    # The state.
    state_coordinates: int = 3  # the value's average over them costs 2 to this power
    weakest_state: float = 0.1  # a direction's effect over the strongest one's, under which it is dropped
    linear_state: float = 0.8  # the share of its variance that a plane explains, if a state is to count as linear
    state_trust: float = 4  # imagined evidence for a state that passed its test, against the controls alone

    # Another campaign.
    unlike: float = 2.0  # the evidence on which it is set aside: under `clearly`, as a wrong one misleads a search
    least_signal: float = 4.0  # by which its runs must predict each other, which noise seldom does
    fewest_to_dismiss: int = 24  # fewer runs may show no signal alone, and still help
    other_units: float = 1.5  # the evidence on which it is rescaled, which does little harm where it is not needed
    reversal: float = 3.0  # and more for a negative scale, as between a yield and a loss
    small_offset: float = 1.0  # of its own standard deviations, which the kernel's trend takes care of

    # The first design.
    longest_start: int = 12  # a model chooses better than chance long before there are two runs for each control
    start_for_risk: int = 20  # a scale takes more runs to see than a location
    inwards: float = 1 / 3  # of each range is left out, so that a run has neighbours on every side to tell about
    centre_from: int = 4  # with this many controls, random points all lie near some edge
    baseline_radius: float = 0.08  # of a range: near enough to show the slopes at today's setting
    noise_tests: int = 3  # the most repeats that go to telling noise from roughness

    # The next run.
    exploration: float = 1.4  # times what a run would teach: a look one step ahead is too greedy
    repeats: float = 5  # that look supposes this many runs, since one alone seldom changes a choice
    horizon: float = 0.5  # of the runs so far, may yet go to proving that one setting meets the limits
    best_guesses: float = 0.25  # of the runs, since only a tried setting can be recommended
    little_gain: float = 0.02  # a model that expects less from any run may be wrong
    gap_runs: float = 0.5  # so this share of the runs then fill gaps
    places: int = 32  # until they are as small as so many random runs leave. Till then the remaining gain is unknown
    places_to_stop: int = 96  # likewise before `tolerance` may end a search, which no later run can put right
    looking: float = 0.7  # the share of such a search's runs that go to those gaps, while it has any
    startling: float = 8.0  # times the median left-out error: so good a result is repeated before a search may stop
    radii: tuple[float, ...] = (0.15, 0.05, 0.02)  # of the maximiser's moves, in ranges; the last is for a round
    joint_moves: int = 8  # in all controls at once, which separate moves all but never add up to
    relearning: float = 1.25  # the growth of a study after which its kernels are learned again
    late_relearning: float = 1.5  # once it goes in rounds, when they change slowly

    # Rounds.
    first_round: int = 100  # results; before that each run is worth a fit of its own
    growth: float = 0.08  # a round's runs over those so far, so a million runs take about 120 fits
    full_growth: int = 200  # rounds grow into that share by this many results
    late_exploration: float = 2.2  # in place of `exploration` from then on, as many runs are left to use a find
    plausible: float = 2.5  # sds behind the incumbent: a long search for a mean spends no rounds further back
    spare_settings: int = 8  # in a round, beyond one for each control; its other runs are repeats
    most_settings: int = 40  # each is a row of the model, where a repeat costs nothing
    least_luck: float = 0.1  # the share of the noise that a seed must explain for a round to share its seeds
    luck_gain: float = 0.8  # of that share is supposed to cancel between the round's settings
    tail_seeds: float = 25  # different seeds in a tail, before any are shared: only different ones can show it
    sharing_for_tails: int = 7  # settings on one seed, after that

    # Answers.
    merit: float = 0.2  # the quantile by which tried settings are ranked, since the best of many is flattered
