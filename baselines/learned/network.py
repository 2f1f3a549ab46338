"""The shipped policy's network without torch: its weights and a compiled forward pass.

It computes what `mmab_env.training.network.ArmNetwork` does, for one player at a time.
"""

import math
from typing import Any

import numpy as np

from mmab_env.engine.index_features import (
    DEFICIT_INDEX,
    N_INDEX_FEATURES,
    OVERDUE_SLOPE,
    compute_incumbent_score,
    summarize_incumbent,
    write_arm_index_features,
)
from mmab_env.features import ARM_STATISTICS, N_FEATURES
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

WIDTH = 48
N_INPUTS = N_FEATURES + N_INDEX_FEATURES

# Matrices are (inputs, outputs). As fields of a record their sizes are known when compiling, which unrolls the loops.
WEIGHTS = np.dtype(
    [
        ("embed", np.float32, (N_INPUTS, WIDTH)),
        ("embed_bias", np.float32, (WIDTH,)),
        ("context", np.float32, (2 * WIDTH, WIDTH)),
        ("context_bias", np.float32, (WIDTH,)),
        ("mix", np.float32, (WIDTH, WIDTH)),
        ("head", np.float32, (WIDTH,)),
        ("deficit_limit", np.float32),
    ]
)
# Memory for a player's forward pass. Each arm's state also holds its statistics.
ARM_STATE = np.dtype(
    [
        ("inputs", np.float32, (N_INPUTS,)),
        ("hidden", np.float32, (WIDTH,)),
        ("probability", float),
        *ARM_STATISTICS.descr,
    ],
    align=True,
)
SCRATCH_FIELDS = [
    ("pooled", np.float32, (2 * WIDTH,)),
    ("context", np.float32, (WIDTH,)),
    ("mixed", np.float32, (WIDTH,)),
]


@kernel
def compute_probabilities(weights: Record, arm_state: RecordArray, scratch: Record) -> None:
    """Compute each arm's `probability` of being selected from the `features` of all arms."""
    _write_inputs(arm_state)
    zero, inverse_count = np.float32(0), np.float32(1 / len(arm_state))
    pooled, mixed = scratch.pooled, scratch.mixed
    for unit in range(2 * WIDTH):
        pooled[unit] = 0
    for arm in range(len(arm_state)):
        hidden = arm_state[arm].hidden
        _apply_affine(arm_state[arm].inputs, weights.embed, weights.embed_bias, hidden)
        for unit in range(WIDTH):
            hidden[unit] = max(hidden[unit], zero)
            pooled[unit] += inverse_count * hidden[unit]
            pooled[WIDTH + unit] = max(pooled[WIDTH + unit], hidden[unit])
    _apply_affine(pooled, weights.context, weights.context_bias, scratch.context)
    max_logit = -math.inf
    for arm in range(len(arm_state)):
        _apply_affine(arm_state[arm].hidden, weights.mix, scratch.context, mixed)
        for unit in range(WIDTH):
            mixed[unit] = max(mixed[unit], zero) * weights.head[unit]
        logit = zero
        for unit in range(0, WIDTH, 4):
            logit += (mixed[unit] + mixed[unit + 1]) + (mixed[unit + 2] + mixed[unit + 3])
        arm_state[arm].probability = logit + OVERDUE_SLOPE * max(
            arm_state[arm].inputs[DEFICIT_INDEX] - weights.deficit_limit, zero
        )
        max_logit = max(max_logit, arm_state[arm].probability)
    total = 0.0
    for arm in range(len(arm_state)):
        arm_state[arm].probability = math.exp(arm_state[arm].probability - max_logit)
        total += arm_state[arm].probability
    for arm in range(len(arm_state)):
        arm_state[arm].probability /= total


@inline
def _write_inputs(arm_state: RecordArray) -> None:
    incumbent, best_score = 0, -math.inf
    for arm in range(len(arm_state)):
        for feature in range(N_FEATURES):
            arm_state[arm].inputs[feature] = arm_state[arm].features[feature]
        score = compute_incumbent_score(arm_state[arm].inputs)
        if score > best_score:
            incumbent, best_score = arm, score
    reference = summarize_incumbent(arm_state[incumbent].inputs)
    for arm in range(len(arm_state)):
        write_arm_index_features(arm_state[arm].inputs, reference, best_score, len(arm_state))


@inline
def _apply_affine(inputs: Any, matrix: Any, bias: Any, out: Any) -> None:
    """Four inputs are added at a time, so that `out` is loaded and stored less often."""
    for unit in range(WIDTH):
        out[unit] = bias[unit]
    for row in range(0, len(inputs), 4):
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        for unit in range(WIDTH):
            first = a * matrix[row, unit] + b * matrix[row + 1, unit]
            out[unit] += first + (c * matrix[row + 2, unit] + d * matrix[row + 3, unit])
