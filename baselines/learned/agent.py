"""The learned policy as a compiled policy."""

import os

import numpy as np

from baselines.learned.network import ARM_STATE, SCRATCH_FIELDS, WEIGHTS, compute_probabilities
from baselines.learned.weights_file import SHIPPED_WEIGHTS_PATH, load_weights_record
from mmab_env.draws import uniform
from mmab_env.engine import MacroActions, PositiveCount, Protocol, follow, rule
from mmab_env.engine.hold_rule import record_hold, start_hold
from mmab_env.features import compute_features
from mmab_env.jit import array_at
from mmab_env.support.array_types import Record, RecordArray
from mmab_env.support.file_cache import load_cached_file

# The weights are passed by address, so that thousands of players share one copy.
STATE = np.dtype([("weights_address", int), ("horizon", int), *SCRATCH_FIELDS], align=True)


@rule(state=STATE, notes=ARM_STATE)
def select_hold(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    player = players[0]
    record_hold(player, arm_state)
    compute_features(arm_state, player.clock, state.horizon)
    compute_probabilities(array_at(state.weights_address, 1, WEIGHTS)[0], arm_state, state)
    arm, target = 0, uniform(player.key, player.clock)
    while arm < len(arm_state) - 1 and target >= arm_state[arm].probability:
        target -= arm_state[arm].probability
        arm += 1
    start_hold(player, arm_state, arm)


class Learned(Protocol):
    """A neural policy trained by self-play, with one set of weights for any K, J and T. It is ours.

    Knows K, and T if that is revealed. The network scores each arm from the player's own history, and the
    selected arm is held for a number of rounds that grows with its count. `weights` is the path of a file that
    examples/train_learned.py wrote, to use instead of the shipped one.
    """

    behavior_version = 3

    horizon: PositiveCount | None = None
    weights: str | os.PathLike[str] | None = None

    def play(self) -> MacroActions[None]:
        # This generator keeps the array alive for as long as the compiled policy runs.
        path = SHIPPED_WEIGHTS_PATH if self.weights is None else str(self.weights)
        weights = load_cached_file(load_weights_record, path)
        yield follow(select_hold, weights_address=weights.ctypes.data, horizon=self.horizon or 0)
