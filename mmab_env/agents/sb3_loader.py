"""Stable-Baselines3 models as agents. torch is imported only when a model is loaded."""

import math
import os
import sys
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mmab_env.agents.sb3_checkpoint import Normalizer, capture_checkpoint, read_checkpoint, read_normalizer
from mmab_env.agents.sb3_observations import InputFormat, resolve_input_format
from mmab_env.engine.base_agents import BatchPolicy
from mmab_env.engine.parameter_types import Mean, PositiveCount
from mmab_env.game.observations import Layout
from mmab_env.support.array_types import Observation
from mmab_env.support.file_cache import load_cached_file
from mmab_env.support.optional_imports import require_extra
from mmab_env.support.validation import InputError, make_argument_error

# Greedy copies of one deterministic policy would collide in every round.
MIN_EPSILON = 0.01
LIBRARY_PACKAGES = ("stable_baselines3.", "sb3_contrib.")


class ModelAgent(BatchPolicy):
    """Samples from a stochastic policy, or plays a deterministic one epsilon-greedily.

    Instances share `policy`, and keep the frame stacks and recurrent state of their own rows.
    """

    policy: Any
    input_format: InputFormat
    epsilon: float

    def __post_init__(self) -> None:
        self._stack: Any = None
        self._lstm_state: Any = None
        self._input_shape = (-1, *self.policy.observation_space.shape)
        self._is_arm_policy = hasattr(self.policy, "compute_logits")
        self._is_recurrent = hasattr(self.policy, "lstm_actor")
        self._is_library_policy = type(self.policy).__module__.startswith(LIBRARY_PACKAGES)

    def probabilities(self, observations: Observation, first: NDArray[np.bool_]) -> NDArray[Any]:
        import torch

        with torch.inference_mode():
            inputs = torch.as_tensor(self._build_inputs(observations, first), dtype=torch.float32)
            if self._is_arm_policy:
                return self.policy.compute_logits(inputs, self.input_format.layout).softmax(1).numpy()
            inputs = inputs.reshape(self._input_shape)
            if hasattr(self.policy, "get_distribution"):
                return self._compute_logits(inputs, first).softmax(1).numpy()
            action_count = int(self.policy.action_space.n)
            is_greedy = self.policy._predict(inputs, deterministic=True).numpy()[:, None] == np.arange(action_count)
            return (1 - self.epsilon) * is_greedy + self.epsilon / action_count

    def _compute_logits(self, inputs: Any, first: NDArray[np.bool_]) -> Any:
        """Bypass `get_distribution`, which costs more than a small network, unless a subclass may override it."""
        import torch

        policy = self.policy
        if self._is_recurrent:
            layer_count, _, width = policy.lstm_hidden_state_shape
            state = self._lstm_state or (torch.zeros(layer_count, len(inputs), width),) * 2
            starts = torch.as_tensor(first, dtype=torch.float32)
        if not self._is_library_policy:
            if not self._is_recurrent:
                return policy.get_distribution(inputs).distribution.logits
            distribution, self._lstm_state = policy.get_distribution(inputs, state, starts)
            return distribution.distribution.logits
        latent = policy.pi_features_extractor(inputs)
        if self._is_recurrent:
            latent, self._lstm_state = policy._process_sequence(latent, state, starts, policy.lstm_actor)
        return policy.action_net(policy.mlp_extractor.forward_actor(latent))

    def _build_inputs(self, observations: Observation, first: NDArray[np.bool_]) -> Observation:
        frames, normalizer = self.input_format.frames, self.input_format.normalizer
        size = observations.shape[1]
        # The normalizer's size shows whether it was applied before or after stacking.
        if normalizer and (frames == 1 or math.prod(normalizer.space.shape) == size):
            observations, normalizer = normalizer.normalize_observations(observations), None
        if frames == 1:
            return observations
        if self._stack is None:
            self._stack = np.zeros((len(observations), frames * size), np.float32)
        self._stack[first] = np.tile(observations[first], frames) if self.input_format.padding == "reset" else 0
        self._stack = np.hstack([self._stack[:, size:], observations])
        return normalizer.normalize_observations(self._stack) if normalizer else self._stack


def is_sb3_model(value: object) -> bool:
    """Return whether `value` is an instance of a Stable-Baselines3 algorithm, without importing torch."""
    module = sys.modules.get("stable_baselines3.common.base_class")
    return module is not None and isinstance(value, module.BaseAlgorithm)


def load_model(
    path: Any,
    layout: Layout,
    allow_idle: bool,
    frames: PositiveCount | None = None,
    normalize: str | bool | None = None,
    epsilon: Mean | None = None,
    padding: Literal["zero", "reset"] | None = None,
    action: Literal["round", "hold"] | None = None,
) -> ModelAgent:
    """Build an agent from a Stable-Baselines3 model. Loading a file can execute any code that it contains.

    Args:
        path: The path of a .zip file, or a live model, whose current weights are copied.
        layout: The game's observation layout.
        allow_idle: Whether the game has the idle action.
        frames: The depth of the frame stack used in training.
        normalize: The path of the saved `VecNormalize`, or False to state that observations were unnormalized.
        epsilon: The exploration rate of a deterministic policy. The default is its last rate, at least 0.01.
        padding: What fills a frame stack at the start of a game: zeros (the default) or the first observation.
        action: The action mode used in training, if a wrapper removed it from the observation space.

    Returns:
        An agent that declares the `feedback`, `observation` and `action` that the model was trained with.

    Raises:
        InputError: If the model cannot play this game, or its training observations cannot be reproduced.
    """
    require_extra("train", "stable_baselines3")
    if is_sb3_model(path):
        label, checkpoint = f"the {type(path).__name__} model", capture_checkpoint(path)
    else:
        label, checkpoint = os.fspath(path), load_cached_file(read_checkpoint, os.path.expanduser(path))
    normalizer = _load_normalizer(normalize)
    try:
        input_format = resolve_input_format(checkpoint, layout, normalizer, frames, padding, action)
        _validate_game(checkpoint.policy, input_format, layout, allow_idle)
    except InputError as error:
        raise InputError(f"{label} {error}") from None
    trained_layout = input_format.layout
    agent = ModelAgent(
        n_arms=layout.n_arms,
        allow_idle=allow_idle,
        policy=checkpoint.policy,
        input_format=replace(input_format, layout=replace(trained_layout, n_arms=layout.n_arms)),
        epsilon=max(checkpoint.exploration_rate, MIN_EPSILON) if epsilon is None else epsilon,
    )
    vars(agent).update(
        feedback=trained_layout.feedback, observation=trained_layout.observation, action=input_format.action
    )
    return agent


def _load_normalizer(normalize: object) -> Normalizer | bool | None:
    if normalize is None or normalize is False:
        return normalize
    if not isinstance(normalize, str | os.PathLike):
        raise make_argument_error("normalize", "the path of a saved VecNormalize, or false", normalize)
    return load_cached_file(read_normalizer, os.path.expanduser(normalize))


def _validate_game(policy: Any, input_format: InputFormat, game_layout: Layout, allow_idle: bool) -> None:
    trained_layout = input_format.layout
    # A normalizer has separate statistics for each arm index.
    plays_any_arm_count = hasattr(policy, "compute_logits") and input_format.normalizer is None
    if trained_layout.n_arms != game_layout.n_arms and not plays_any_arm_count:
        raise InputError(
            f"was trained with n_arms={trained_layout.n_arms}, but this game has n_arms={game_layout.n_arms}; "
            f"only an ArmPolicy without VecNormalize plays any n_arms"
        )
    if trained_layout.reveal_horizon != game_layout.reveal_horizon:
        raise InputError(
            f"was trained with reveal_horizon={trained_layout.reveal_horizon}, "
            f"but this game has reveal_horizon={game_layout.reveal_horizon}"
        )
    idle_action_count = policy.action_space.n - trained_layout.n_arms
    if idle_action_count not in (0, 1) or policy.action_space.start:
        raise InputError(f"has the action space {policy.action_space}; expected Discrete({trained_layout.n_arms})")
    if idle_action_count and not allow_idle:
        raise InputError("was trained with the idle action, so it needs allow_idle=True")
