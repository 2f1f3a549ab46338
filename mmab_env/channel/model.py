"""The channel from one player to another, with validated parameters."""

import math

from numpy.typing import ArrayLike

from mmab_env.channel.gain import MIN_RHO, compute_total_gain, maximize_total_gain
from mmab_env.channel.search import Objective, find_best_inputs
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError, validate_integer, validate_means

MAX_PLAYERS = 128
INPUT_SUM_TOLERANCE = 1e-6


class Channel:
    """Inputs and the decoder are built from `assumed`, while rewards are drawn from `means`."""

    def __init__(self, means: ArrayLike, n_players: int = 2, assumed: ArrayLike | None = None) -> None:
        self.means = validate_means(means)
        self.n_players = validate_integer("n_players", n_players, 2, MAX_PLAYERS)
        self.assumed = self.means if assumed is None else self.validate_per_arm("assumed", assumed)

    def validate_input(self, name: str, p: ArrayLike) -> FloatArray:
        probabilities = self.validate_per_arm(name, p)
        total = math.fsum(probabilities)
        if abs(total - 1) > INPUT_SUM_TOLERANCE:
            raise InputError(f"{name} must be a distribution over the arms, which sums to 1, but sums to {total:.9g}")
        return probabilities / total

    def validate_inputs(self, p: ArrayLike, receiver: ArrayLike | None) -> tuple[FloatArray, FloatArray]:
        """Return the sender's input and the receiver's, which by default is the same."""
        sender = self.validate_input("p", p)
        return sender, sender if receiver is None else self.validate_input("receiver", receiver)

    def find_best_input(self, rho: float) -> FloatArray:
        return find_best_inputs(self.assumed, Objective(max(rho, MIN_RHO), self.n_players))[1]

    def compute_rate(self, p: FloatArray, receiver: FloatArray, rho: float) -> float:
        """Return `E0 / rho`, which is the mutual information at rho = 0."""
        rho = max(rho, MIN_RHO)
        if self.assumed is self.means:
            gain = compute_total_gain(receiver, p, self.means, self.means, 1 / (1 + rho), rho, self.n_players)
        else:
            # Every power of the decoder's metric gives the same decisions, so the bound may use the best one.
            gain = maximize_total_gain(receiver, p, self.means, self.assumed, rho, self.n_players)
        return max(0.0, -math.log1p(-rho * gain) / rho)

    def validate_per_arm(self, name: str, values: ArrayLike) -> FloatArray:
        array = validate_means(values, name)
        if len(array) != len(self.means):
            raise InputError(f"{name} must have an entry for each of {len(self.means)} arms, not {len(array)}")
        return array
