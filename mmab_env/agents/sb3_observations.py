"""Determines which observations a Stable-Baselines3 model was trained on, from the evidence in its checkpoint."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmab_env.agents.sb3_checkpoint import Checkpoint, Normalizer
from mmab_env.features import FEATURES, N_FEATURES
from mmab_env.game.observations import Layout
from mmab_env.game.settings import FEEDBACK, OBSERVATIONS
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError

MAX_CHECKED_ROWS = 64
TOLERANCE = 1e-5  # for float32 entries in [0, 1]
# The features `pulls` and `time` are x / (x + midpoint) of a logarithm x.
PULLS_MIDPOINT = 5
TIME_MIDPOINT = 6
UNSUPPORTED_WRAPPER = (
    "only VecNormalize and frame stacking can be reproduced. Train without other observation wrappers, "
    "or apply them in a BatchPolicy of your own"
)


@dataclass(frozen=True)
class InputFormat:
    """How a model's input is derived from the observations of a game."""

    layout: Layout
    action: str
    frames: int
    padding: str
    normalizer: Normalizer | None


def resolve_input_format(
    checkpoint: Checkpoint,
    game_layout: Layout,
    normalizer: Normalizer | bool | None,
    frames: int | None,
    padding: str | None,
    action: str | None,
) -> InputFormat:
    """Combine the checkpoint's evidence with the user's statements, which are None where absent.

    Raises:
        InputError: If they contradict each other, or leave the format ambiguous. The message has no subject.
    """
    space = checkpoint.policy.observation_space
    normalizer = checkpoint.normalizer if normalizer is None else normalizer
    frames = frames or checkpoint.frames
    if len(space.shape) == 2 and frames in (None, space.shape[0]):
        frames = space.shape[0]
        if frames > 1 and padding is None:
            raise InputError(
                f"reads stacked observations of shape {space.shape}, and does not record their padding; "
                f"pass padding=reset (the default of FrameStackObservation) or padding=zero"
            )
    inner_spaces = *checkpoint.inner_spaces, getattr(normalizer, "space", None)
    tagged_space = next((each for each in (space, *inner_spaces) if hasattr(each, "layout")), None)
    if getattr(tagged_space, "features", ()) not in ((), FEATURES):
        raise InputError(f"was trained on features={getattr(tagged_space, 'features', ())}; expected {FEATURES}")
    privileged_count = len(getattr(tagged_space, "privileged_features", ()))
    if privileged_count and not hasattr(checkpoint.policy, "compute_logits"):
        raise InputError(
            f"was trained with privileged features, which the actor of {type(checkpoint.policy).__name__} reads "
            f"and a player cannot observe; train ArmPolicy, or train without them"
        )

    if tagged_space is None:
        layouts = _list_layouts(game_layout)
    else:
        layouts = [Layout(**tagged_space.layout)]
        recorded_action = getattr(tagged_space, "action", "round")
        if action not in (None, recorded_action):
            raise InputError(f"was trained with action={recorded_action}, not action={action}")
        action = recorded_action
    input_size = math.prod(space.shape) - privileged_count * layouts[0].n_arms
    if action == "hold" and ((frames or 1) > 1 or hasattr(checkpoint.policy, "lstm_actor")):
        raise InputError(
            "was trained with action=hold and is recurrent or frame-stacked, which would mix the histories of "
            "different players; train a feedforward policy without frame stacking"
        )
    bounds = np.ravel(space.low)[:input_size], np.ravel(space.high)[:input_size]
    if bounds[0].any() or (bounds[1] != 1).any() or space.dtype not in (np.float32, np.float64):
        raise InputError(
            f"was trained on the observation space {space}, not on floats in [0, 1]; {UNSUPPORTED_WRAPPER}"
        )

    layouts = _select_layouts_by_size(layouts, input_size, frames, game_layout)
    samples = _Samples(checkpoint, privileged_count * layouts[0].n_arms)
    layout = next((each for each in layouts if samples.match_layout(each)), None)
    if layout is None:
        raise InputError(
            f"was trained on observations that a game with n_arms={layouts[0].n_arms} does not produce "
            f"with frames={frames or 1}; {UNSUPPORTED_WRAPPER}"
        )
    if tagged_space is None and frames is None and checkpoint.is_trained and checkpoint.last_observations is None:
        raise InputError("records neither its layout nor its last observations; pass frames=N (1 without stacking)")
    active_normalizer = _resolve_normalizer(checkpoint, samples, layout, normalizer)
    padding = padding or "zero"
    if (frames or 1) > 1:
        _validate_frame_order(samples.get_unnormalized(layout), layout, padding)
    action = action or _infer_action(checkpoint, layout, frames or 1)
    if normalizer is None and action == "round":
        _validate_elapsed_fraction(checkpoint, samples.last, layout)
    return InputFormat(layout, action, frames or 1, padding, active_normalizer)


def _list_layouts(game_layout: Layout) -> list[Layout]:
    """List the layouts for the game's K. Those with its `reveal_horizon` are first, and so take precedence."""
    reveal_options = game_layout.reveal_horizon, not game_layout.reveal_horizon
    return [
        Layout(game_layout.n_arms, feedback, observation, reveal_horizon)
        for reveal_horizon, feedback, observation in product(reveal_options, FEEDBACK, OBSERVATIONS)
    ]


def _infer_action(checkpoint: Checkpoint, layout: Layout, frames: int) -> str:
    """Return "round" if the evidence excludes holds, whose episodes vary in length and whose frames skip rounds."""
    has_verified_frames = layout.observation == "statistics" and checkpoint.last_observations is not None
    is_round_stack = frames > 1 and (has_verified_frames or len(set(checkpoint.episode_lengths)) <= 1)
    if _get_fixed_length(checkpoint) or is_round_stack or not checkpoint.is_trained:
        return "round"
    raise InputError("does not record its action mode; pass action=round or action=hold")


def _get_fixed_length(checkpoint: Checkpoint) -> int | None:
    lengths = checkpoint.episode_lengths
    return lengths[0] if len(lengths) > 1 and len(set(lengths)) == 1 else None


def _validate_elapsed_fraction(checkpoint: Checkpoint, rows: FloatArray | None, layout: Layout) -> None:
    """Compare the elapsed fraction with the step count, which exposes delays and transformations that keep flags."""
    horizon = _get_fixed_length(checkpoint)
    if rows is None or horizon is None or checkpoint.step_count is None or layout.elapsed is None:
        return
    elapsed, expected = rows[:, layout.elapsed - layout.size], checkpoint.step_count % horizon / horizon
    # Staggered games differ in their elapsed fractions.
    if np.ptp(elapsed) == 0 and abs(elapsed[0] - expected) > TOLERANCE:
        raise InputError(
            f"last observed elapsed={elapsed[0]:g} where its step count implies {expected:g}. If no wrapper delayed or "
            f"transformed its observations, pass normalize=false. Otherwise {UNSUPPORTED_WRAPPER}"
        )


def _select_layouts_by_size(
    layouts: list[Layout], input_size: int, frames: int | None, game_layout: Layout
) -> list[Layout]:
    if matching := [layout for layout in layouts if layout.size * (frames or 1) == input_size]:
        return matching
    raise InputError(
        f"reads {input_size} entries, which is not the input size for n_arms={game_layout.n_arms} and "
        f"frames={frames or 1}. For VecFrameStack or frame_stack_v1, pass frames=N; for FrameStackObservation or "
        f"frame_stack_v2, pass frames=N,padding=reset. Otherwise {UNSUPPORTED_WRAPPER}"
    )


class _Samples:
    """A checkpoint's stored observations as (rows, size) arrays without privileged entries, or None if absent."""

    def __init__(self, checkpoint: Checkpoint, privileged_size: int) -> None:
        def flatten_rows(observations: NDArray[Any] | None) -> FloatArray | None:
            if observations is None:
                return None
            rows = observations.reshape(len(observations), -1)[:MAX_CHECKED_ROWS]
            return rows[:, : rows.shape[1] - privileged_size].astype(np.float64)

        self.last = flatten_rows(checkpoint.last_observations)
        self.original = flatten_rows(checkpoint.original_observations)

    def get_unnormalized(self, layout: Layout) -> FloatArray | None:
        return next((rows for rows in (self.last, self.original) if _is_game_output(rows, layout)), None)

    def match_layout(self, layout: Layout) -> bool:
        return (self.last is None and self.original is None) or self.get_unnormalized(layout) is not None


def _resolve_normalizer(
    checkpoint: Checkpoint, samples: _Samples, layout: Layout, statement: Normalizer | bool | None
) -> Normalizer | None:
    """Return the normalizer to apply, after comparing the statement with the stored observations."""
    normalizer = statement if isinstance(statement, Normalizer) and statement.mean is not None else None
    model_size = math.prod(checkpoint.policy.observation_space.shape)
    if normalizer and math.prod(normalizer.space.shape) not in (layout.size, model_size):
        raise InputError(f"reads {model_size} entries, but normalize has statistics of shape {normalizer.space.shape}")
    if samples.last is None:
        # An off-policy algorithm stores original observations with or without VecNormalize.
        env_is_conclusive = checkpoint.is_off_policy and checkpoint.inner_spaces
        if statement is None and samples.original is not None and not env_is_conclusive:
            raise InputError(
                "may have been trained under VecNormalize, and load(env=...) or set_env erased the evidence; "
                "pass normalize=FILE with the saved VecNormalize, or normalize=false if observations were unnormalized"
            )
    elif _is_game_output(samples.last, layout):
        frame = samples.last[:, -layout.size :].astype(np.float32)
        if normalizer and not np.allclose(normalizer.normalize_observations(frame), frame, atol=TOLERANCE):
            raise InputError("was trained on unnormalized observations, but normalize would change them; omit it")
    elif normalizer is None:
        raise InputError(
            "was trained on normalized observations; pass normalize=FILE, "
            "where FILE is its VecNormalize (norm_obs=True), written by env.save(FILE)"
        )
    return normalizer


def _is_game_output(rows: FloatArray | None, layout: Layout) -> bool:
    """Return whether each frame in `rows` is zero padding or satisfies the invariants of `layout`."""
    if rows is None or rows.shape[1] % layout.size:
        return False
    frames = rows.reshape(-1, layout.size)
    frames = frames[frames.any(1)]
    if not len(frames) or not ((frames >= 0) & (frames <= 1)).all():
        return False
    flags = frames[:, : layout.statistics.start - layout.reveal_horizon]
    has_pulled = frames[:, layout.n_arms] < 0.5
    invariants = [
        np.allclose(flags, flags.round(), atol=TOLERANCE),
        (flags[:, : layout.reward].round().sum(1) == 1).all(),
        not flags[~has_pulled, layout.reward :].any(),
        layout.elapsed is None or frames[has_pulled, layout.elapsed].all(),
    ]
    if layout.observation == "statistics":
        uncertainty = _select_feature(frames, layout, "uncertainty")
        log_pulls = -2 * np.log(uncertainty.clip(TOLERANCE**2))
        expected_pulls = log_pulls / (log_pulls + PULLS_MIDPOINT)
        invariants.append(np.allclose(_select_feature(frames, layout, "pulls"), expected_pulls, atol=TOLERANCE))
    return all(invariants)


def _validate_frame_order(rows: FloatArray | None, layout: Layout, padding: str) -> None:
    """Check that the stacks in `rows` hold consecutive rounds, preceded by the stated padding."""
    if rows is None:
        return
    stacks = rows.reshape(len(rows), -1, layout.size)
    earlier, later = stacks[:, :-1].reshape(-1, layout.size), stacks[:, 1:].reshape(-1, layout.size)
    is_padding = ~earlier.any(1)
    if padding == "reset" and (is_padding & later.any(1)).any():
        raise InputError("was trained on stacks with padding=zero, not padding=reset")
    earlier, later = earlier[~is_padding], later[~is_padding]
    if layout.observation == "statistics":
        times = np.stack([_select_feature(frames, layout, "time")[:, 0] for frames in (earlier, later)])
        start, stop = np.expm1(TIME_MIDPOINT * times / (1 - times))
        is_repeat, is_next = stop == 0, np.abs(stop - start - 1) < 0.5 + TOLERANCE * stop
    elif layout.elapsed is not None:
        start, stop = earlier[:, layout.elapsed], later[:, layout.elapsed]
        # float32 cannot separate consecutive rounds of a very long game.
        is_repeat, is_next = stop == 0, (stop >= start) & (stop > 0)
    else:
        return
    if not (is_repeat | is_next).all():
        raise InputError(
            "was trained on stacks whose frames are not consecutive rounds; "
            "frame stacking cannot be combined with action=hold or frame skipping"
        )
    if padding == "zero" and is_repeat.any():
        raise InputError("was trained on stacks that repeat the first observation; pass padding=reset")


def _select_feature(frames: FloatArray, layout: Layout, name: str) -> FloatArray:
    return frames[:, layout.statistics][:, FEATURES.index(name) :: N_FEATURES]
