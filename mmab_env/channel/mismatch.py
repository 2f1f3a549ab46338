"""Two players that each build their input and decoder from a private estimate of the means.

Each receiver is assumed to know the sender's codebook. docs/theory/mismatch.md explains the model and the rules.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel.exponents import capacity
from mmab_env.channel.gain import MIN_RHO
from mmab_env.channel.model import Channel
from mmab_env.channel.reliability import random_coding_exponent
from mmab_env.channel.search import Objective, refine_inputs
from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import MAX_HORIZON, make_argument_error, validate_integer, validate_means

# The constants of the penalty in `robust_input`. Tuned on random games.
BASE_PENALTY = 1.25
PENALTY_SCALE = 0.45
SCORE_POWER = 2.8
VARIANCE_POWER = 2.5
INITIAL_STEP = 2.0**-4
MAX_TRIALS = 10**5

# Maps a player's estimate of the means and its number of samples per arm to its input distribution.
InputRule = Callable[[FloatArray, int], ArrayLike]


class MismatchResult(NamedTuple):
    """The channel between two players with private estimates.

    Attributes:
        p: Shape (2, K). Row i is the input of player i.
        rates: Entry i is the generalized mutual information at player i, in nats per round.
        exponents: Entry i is the random-coding exponent at player i, in nats per round.
    """

    p: FloatArray
    rates: tuple[float, ...]
    exponents: tuple[float, ...]


class RuleResult(NamedTuple):
    """The performance of an input rule, averaged over both directions and over the players' estimates.

    Attributes:
        rate: The mean generalized mutual information, in nats per round.
        exponent: The mean random-coding exponent at a rate of 0, in nats per round.
        loss: The fraction of `capacity(means)` by which `rate` is lower.
        loss_standard_error: The standard error of `loss`.
        outage: The fraction of directions with a rate of 0, as when the two inputs have no arm in common.
    """

    rate: float
    exponent: float
    loss: float
    loss_standard_error: float
    outage: float


def evaluate_mismatch(
    means: ArrayLike, estimates: ArrayLike, *, rate: float = 0.0, p: ArrayLike | None = None
) -> MismatchResult:
    """Return the rates and error exponents of two players that have different estimates of the means.

    Args:
        means: The true means, with shape (K,).
        estimates: Shape (2, K). Player i builds its decoder from row i.
        rate: The code rate at which the exponents are evaluated, in nats per round.
        p: The players' inputs, with shape (2, K). By default each uses the input of `capacity` for its own estimate.

    Returns:
        The inputs, and the rate and exponent at each player.

    Example:
        >>> result = evaluate_mismatch([0.9, 0.85, 0.8], [[0.9, 0.85, 0.8], [0.9, 0.8, 0.85]])
        >>> [round(rate, 3) for rate in result.rates]
        [0.273, 0.273]
    """
    channel = Channel(means)
    estimates = _validate_rows("estimates", estimates, channel.validate_per_arm)
    if p is None:
        p = [capacity(estimate).p for estimate in estimates]
    p = _validate_rows("p", p, channel.validate_input)
    exponents = [random_coding_exponent(rate, means, p=p[1 - i], receiver=p[i], assumed=estimates[i]) for i in (0, 1)]
    rates = _compute_rates(channel.means, estimates, p)[:, 0]
    return MismatchResult(p, tuple(rates.tolist()), tuple(exponent.value for exponent in exponents))


def robust_input(estimate: ArrayLike, n_samples: int) -> FloatArray:
    """Return an input on two arms that a player with an independent estimate is likely to choose too.

    Two inputs carry information only on the arms that they share. So the rule penalizes high arm indices, which both
    players know, and leaves arms 0 and 1 only for an arm whose estimate is clearly larger. The penalty is largest
    when the estimates are close, relative to their noise or to their size.

    Args:
        estimate: This player's estimate of the means of at least two arms, with shape (K,).
        n_samples: The number of samples of each arm behind the estimate.

    Returns:
        The input distribution, with shape (K,).

    Example:
        >>> robust_input([0.82, 0.85, 0.9], n_samples=100).round(2).tolist()
        [0.49, 0.51, 0.0]
        >>> robust_input([0.82, 0.85, 0.9], n_samples=100_000).round(2).tolist()
        [0.0, 0.48, 0.52]
    """
    estimate = _validate_two_or_more_arms("estimate", estimate)
    n_samples = validate_integer("n_samples", n_samples, 1, MAX_HORIZON)
    # After this transform, an estimate has a variance of about 1 for any mean.
    scores = 2 * np.sqrt(n_samples) * np.arcsin(np.sqrt(estimate))
    penalty = BASE_PENALTY + PENALTY_SCALE * scores.max() ** SCORE_POWER / (1 + scores.var(ddof=1)) ** VARIANCE_POWER
    return _make_two_arm_input(estimate, scores - penalty * np.log(np.arange(1, len(scores) + 1).clip(2)))


def compare_input_rules(
    means: ArrayLike,
    n_samples: int,
    *,
    rules: Mapping[str, InputRule] | None = None,
    trials: int = 400,
    seed: int = 0,
) -> dict[str, RuleResult]:
    """Measure how much rate each input rule loses when two players estimate the means independently.

    Each trial shuffles the arms, so that indices say nothing about means, and draws an estimate for each player:
    `(successes + 1) / (n_samples + 2)` for each arm. All rules get the same trials.

    Args:
        means: The true means of at least two arms, with shape (K,).
        n_samples: The number of samples that each player has of each arm.
        rules: Functions `rule(estimate, n_samples)` that return an input distribution, by name. By default `plug-in`
            (the best input for the estimate), `robust` (`robust_input`) and `fixed` (uniform on arms 0 and 1).
        trials: The number of pairs of estimates, at most 100,000.
        seed: Fixes the shuffles and the estimates.

    Returns:
        The result of each rule, in order of increasing loss.

    Example:
        >>> list(compare_input_rules([0.9, 0.85, 0.8, 0.75], n_samples=100))[-1]
        'plug-in'
    """
    means = _validate_two_or_more_arms("means", means)
    n_samples = validate_integer("n_samples", n_samples, 1, MAX_HORIZON)
    trials = validate_integer("trials", trials, 2, MAX_TRIALS)
    rng = np.random.default_rng(validate_integer("seed", seed))
    rules = DEFAULT_RULES if rules is None else rules
    if not isinstance(rules, Mapping) or not all(map(callable, rules.values())):
        raise make_argument_error("rules", "a dict from names to functions of (estimate, n_samples)", rules)
    channel = Channel(means)
    samples = np.empty((len(rules), trials, 2, 2))
    for trial in range(trials):
        shuffled = rng.permutation(means)
        estimates = (rng.binomial(n_samples, shuffled, (2, len(means))) + 1) / (n_samples + 2)
        for index, (name, rule) in enumerate(rules.items()):
            p = [
                channel.validate_input(f"the input of rule {name!r}", rule(row.copy(), n_samples)) for row in estimates
            ]
            samples[index, trial] = _compute_rates(shuffled, estimates, np.array(p))

    matched_rate = capacity(means).value
    results = {}
    for name, (rates, exponents) in zip(rules, np.moveaxis(samples, 3, 1), strict=True):
        losses = 1 - rates.mean(axis=1) / matched_rate if matched_rate else np.zeros(trials)
        values = rates.mean(), exponents.mean(), losses.mean(), losses.std(ddof=1) / trials**0.5, (rates == 0).mean()
        results[name] = RuleResult(*map(float, values))
    return dict(sorted(results.items(), key=lambda item: item[1].loss))


def _make_two_arm_input(estimate: FloatArray, scores: FloatArray | IntArray) -> FloatArray:
    """Return the input that maximizes the estimated rate on the two arms with the largest scores."""
    arms = np.argsort(-scores, kind="stable")[:2]
    inputs = np.full((2, 2), 0.5)
    refine_inputs(inputs, estimate[arms], Objective(MIN_RHO, n_players=2), INITIAL_STEP)
    p = np.zeros(len(estimate))
    p[arms] = inputs[1]
    return p


DEFAULT_RULES: dict[str, InputRule] = {
    # By the two-arm theorem, this is the input of `capacity(estimate)`.
    "plug-in": lambda estimate, n_samples: _make_two_arm_input(estimate, estimate),
    "robust": robust_input,
    "fixed": lambda estimate, n_samples: (np.arange(len(estimate)) < 2) / 2,
}


def _compute_rates(means: FloatArray, estimates: FloatArray, p: FloatArray) -> FloatArray:
    """Return shape (2, 2): for each receiver, the generalized mutual information and E0 at rho = 1."""
    channels = [Channel(means, assumed=estimate) for estimate in estimates]
    return np.array([[channels[i].compute_rate(p[1 - i], p[i], rho) for rho in (0.0, 1.0)] for i in (0, 1)])


def _validate_two_or_more_arms(name: str, means: ArrayLike) -> FloatArray:
    means = validate_means(means, name)
    if len(means) < 2:
        raise make_argument_error(name, "a list of at least two arms", means.tolist())
    return means


def _validate_rows(name: str, rows: ArrayLike, validate_row: Callable[[str, ArrayLike], FloatArray]) -> FloatArray:
    array = np.asarray(rows, dtype=object)
    if array.ndim != 2 or len(array) != 2:
        raise make_argument_error(name, "an array of shape (2, K), with a row for each player", rows)
    return np.array([validate_row(f"{name}[{player}]", row.tolist()) for player, row in enumerate(array)])
