"""Per-arm features that only a critic may read: the true means and the state of the other players."""

import math

from mmab_env.draws import PROBABILITY_SCALE
from mmab_env.features import squash_positive, squash_signed
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Float32Array, IntArray, Record, RecordArray

PRIVILEGED_FEATURES = (
    "true_mean", "margin", "forgone_reward", "occupied", "collided",
    "occupant_pulls", "occupant_surprise", "other_estimate", "other_uncertainty",
    "n_players", "projected_regret", "regret",
)  # fmt: skip
N_PRIVILEGED_FEATURES = len(PRIVILEGED_FEATURES)
# Amounts of regret are shown as ln(1 + regret) over this, up to 1.
MAX_LOG_REGRET = 15.0


@kernel
def write_privileged_features(
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    statistics: RecordArray,
    deciding_players: IntArray,
    features: Float32Array,
) -> None:
    """Fill the (n_games, K * N_PRIVILEGED_FEATURES) `features` for the deciding player of each game."""
    for game_index in range(len(state)):
        game, means_offset = state[game_index], pulls[game_index, deciding_players[game_index]].means_offset
        for arm in range(statistics.shape[2]):
            mean = arms[game_index, means_offset + arm].threshold / PROBABILITY_SCALE
            values = _compute_arm_features(
                game, mean, players[game_index], statistics[game_index], deciding_players[game_index], arm
            )
            for feature in range(N_PRIVILEGED_FEATURES):
                features[game_index, arm * N_PRIVILEGED_FEATURES + feature] = values[feature]


@inline
def _compute_arm_features(
    game: Record, mean: float, players: RecordArray, statistics: RecordArray, own_index: int, arm: int
) -> tuple[float, ...]:
    occupant_count, occupant_pulls, occupant_surprise, other_estimate, other_uncertainty = 0, 0.0, 0.0, 0.0, 0.0
    for index in range(game.n_players):
        other = statistics[index, arm]
        if index != own_index:
            other_uncertainty += 1 / (1 + other.pulls) / game.n_players
            if _is_on_arm(players[index], arm):
                occupant_count += 1
                occupant_pulls = max(occupant_pulls, other.log_pulls)
                occupant_surprise = max(occupant_surprise, other.zero_run_length * other.nats_per_zero)
            else:
                other_estimate = max(other_estimate, (other.rewards + 1) / (other.pulls + 2))
    occupancy, rounds_left = occupant_count + _is_on_arm(players[own_index], arm), game.horizon - game.round
    spare_mean = game.spare_threshold / PROBABILITY_SCALE
    boundary = (game.marginal_threshold / PROBABILITY_SCALE + spare_mean) / 2
    round_regret = (game.round_regret if game.round else game.optimal_sum) / PROBABILITY_SCALE
    return (
        mean,
        squash_signed(mean - boundary, 0.1),
        _scale_regret(max(mean - spare_mean, 0.0) * rounds_left * (occupancy == 0)),
        1.0 * (occupant_count > 0),
        1.0 * (occupancy > 1),
        squash_positive(occupant_pulls, 3),
        squash_positive(occupant_surprise, 5),
        other_estimate,
        other_uncertainty,
        squash_positive(game.n_present, 4),
        _scale_regret(round_regret * rounds_left),
        _scale_regret(game.regret),
    )


@inline
def _is_on_arm(player: Record, arm: int) -> bool:
    return player.arm == arm and (player.clock > 0 or player.rounds_left > 0)


@inline
def _scale_regret(regret: float) -> float:
    return min(math.log1p(regret) / MAX_LOG_REGRET, 1.0)
