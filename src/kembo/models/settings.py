"""Every tuned number of the default, with its reason. benchmarks/ablation.py switches off one rule at a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    fewest_to_choose: int = 6
    clearly: float = 3.0
    warp_widths: tuple[float, ...] = (3.0, 1.0, 0.3)
    lopsided: float = 1.5
    warp_cost: float = 2.0
    by_evidence: bool = False
    refutation: float = 2.0
    drift: float = 6.0
    fewest_for_drift: int = 16
    believes_no_noise: bool = True
    no_noise: float = 1e-5
    tie_evidence: float = 5.0
    own_effects: bool = True
    fewest_to_weigh: int = 12
    fewest_for_skew: int = 20
    clear_skew: float = 2.5
    mild_skew: float = 0.9
    trimmed: float = 0.05
    size_floor: float = 0.3
    degrees_of_freedom: float = 5
    level_span: float = 2.25
    local_doubt: float = 1.5
    prior_runs: float = 2
    other_side: float = 0.3
    variance_power: float = 1.25
    normal_runs: float = 6
    shape_features: int = 1
    fewest_to_tilt: int = 30
    unseen_events: float = 0.3
    misplaced: float = 0.2
    state_coordinates: int = 3
    weakest_state: float = 0.1
    state_trust: float = 4
    logs_states: bool = True
    telling: float = 1
    jumps: bool = True
    # search
    late_relearning: float = 1.5
    little_gain: float = 0.02
    places: float = 18
    baseline_radius: float = 0.08
    growth: float = 0.08
    full_growth: int = 200
    first_round: int = 100
    spare_settings: int = 8
    shares_seeds: bool = True
    shares_always: bool = False
    least_luck: float = 0.1
    luck_gain: float = 0.8
    fine_radii: tuple[float, ...] = (0.15, 0.05, 0.02)
    combined_moves: bool = True
    longest_start: int = 12
    start_for_risk: int = 20
    inwards: float = 1 / 3
    centre_from: int = 4
    relearning: float = 1.25
    exploration: float = 2.2
    exploration_for_risk: float = 2.2
    repeats: float = 5
    plausible: float = 2.5
    guard: float = 0.7
    margin_doubt: float = 1.25
    best_guesses: float = 0.25
    negligible_gain: float = 0.003
    surveys: float = 0.3
    tests_noise: bool = True
    joint_moves: int = 8
    radii: tuple[float, ...] = (0.15, 0.05)
    horizon: float = 0.5
    merit: float = 0.2
    warped_rewards: bool = True
