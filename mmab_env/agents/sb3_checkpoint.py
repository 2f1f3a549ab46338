"""Extracts what inference needs from a saved or live Stable-Baselines3 model."""

import base64
import inspect
import io
import json
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from mmab_env.support.array_types import FloatArray, Observation
from mmab_env.support.validation import InputError

# Other attributes, such as schedules, may need the training script or its Python version to be unpickled.
DESERIALIZED_ATTRIBUTES = (
    "policy_class", "policy_kwargs", "observation_space", "action_space",
    "_last_obs", "_last_original_obs", "ep_info_buffer", "exploration_rate",
    "num_timesteps", "_total_timesteps", "_num_timesteps_at_start",  # pickled if they are NumPy integers
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Normalizer:
    """A copy of the observation statistics of a `VecNormalize`. `mean` is None with `norm_obs=False`."""

    space: Any
    mean: FloatArray | None = None
    deviation: FloatArray | None = None
    clip: float = np.inf

    @classmethod
    def from_wrapper(cls, wrapper: Any) -> Self:
        from stable_baselines3.common.vec_env import VecNormalize

        if not isinstance(wrapper, VecNormalize):
            raise InputError(f"normalize contains {type(wrapper).__name__}; expected VecNormalize")
        if not wrapper.norm_obs:
            return cls(wrapper.observation_space)
        moments: Any = wrapper.obs_rms
        deviation = np.sqrt(moments.var + wrapper.epsilon)
        return cls(wrapper.observation_space, moments.mean.copy(), deviation, wrapper.clip_obs)

    def normalize_observations(self, observations: Observation) -> Observation:
        """Normalize (n, size) observations, which may lack the trailing privileged entries."""
        if self.mean is None or self.deviation is None:
            return observations
        size = observations.shape[1]
        scaled = (observations - self.mean.ravel()[:size]) / self.deviation.ravel()[:size]
        return scaled.clip(-self.clip, self.clip).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A frozen copy of a model's policy, with the evidence about its training observations.

    Attributes:
        last_observations: The policy's latest input. `load(env=...)` and `set_env` erase it.
        original_observations: An input of the `VecNormalize`. Off-policy algorithms set it without one too.
        episode_lengths: The numbers of steps in the latest episodes.
        step_count: The steps of each environment from its first reset to `last_observations`, if known.
        inner_spaces: The observation spaces of a live model's wrappers and environment, outermost first.
        frames: A live model's `VecFrameStack` depth.
        normalizer: A live model's `VecNormalize`.
    """

    policy: Any
    exploration_rate: float
    is_off_policy: bool
    is_trained: bool
    last_observations: NDArray[Any] | None
    original_observations: NDArray[Any] | None
    episode_lengths: tuple[int, ...]
    step_count: int | None
    inner_spaces: tuple[Any, ...] = ()
    frames: int | None = None
    normalizer: Normalizer | None = None


def read_normalizer(path: Path) -> Normalizer:
    return Normalizer.from_wrapper(pickle.loads(path.read_bytes()))


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a .zip file. An algorithm's `load` would unpickle every attribute and reseed the global generators."""
    import torch

    with zipfile.ZipFile(path) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise InputError("the archive lacks 'data' or 'policy.pth'; expected a file written by model.save()")
        attributes = json.loads(archive.read("data"))
        weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
    for name in DESERIALIZED_ATTRIBUTES:
        if isinstance(value := attributes.get(name), dict) and ":serialized:" in value:
            attributes[name] = _DeferredImportUnpickler(io.BytesIO(base64.b64decode(value[":serialized:"]))).load()
    return _build_checkpoint(attributes, weights)


def capture_checkpoint(model: Any) -> Checkpoint:
    """Copy a live model's current weights, and inspect the wrappers of its environment."""
    from gymnasium import ObservationWrapper, Wrapper, wrappers
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

    checkpoint = _build_checkpoint(vars(model), model.policy.state_dict())
    if (env := model.get_env()) is None:
        return checkpoint
    frames = normalizer = None
    inner_spaces = []
    while isinstance(env, VecEnvWrapper):
        inner_spaces.append(env.observation_space)
        if isinstance(env, VecFrameStack):
            frames = env.stacked_obs.n_stack
        elif isinstance(env, VecNormalize) and (normalizer is None or env.norm_obs):
            normalizer = Normalizer.from_wrapper(env)
        env = env.venv
    if isinstance(env, DummyVecEnv):
        env = env.envs[0]
    lossless_wrappers = wrappers.FlattenObservation, wrappers.DtypeObservation
    while isinstance(env, Wrapper):
        inner_spaces.append(env.observation_space)
        if isinstance(env, ObservationWrapper) and not isinstance(env, lossless_wrappers):
            raise InputError(
                f"the model's environment has the observation wrapper {type(env).__name__}; "
                f"only VecNormalize and frame stacking can be reproduced"
            )
        env = env.env
    inner_spaces.append(env.observation_space)
    return replace(checkpoint, inner_spaces=tuple(inner_spaces), frames=frames, normalizer=normalizer)


class _DeferredImportUnpickler(pickle.Unpickler):
    """Defers an import error until the class is used, since `policy_kwargs` also names the optimizer."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            message = f"the policy requires {module}.{name}, which is not importable: {error}"

        def raise_import_error(*args: Any, **kwargs: Any) -> NoReturn:
            raise InputError(message)

        return type(name, (), {"__new__": raise_import_error})


def _build_checkpoint(attributes: Mapping[str, Any], weights: Mapping[str, Any]) -> Checkpoint:
    import torch
    from gymnasium import spaces

    observation_space, action_space = attributes["observation_space"], attributes["action_space"]
    if not isinstance(action_space, spaces.Discrete) or not isinstance(observation_space, spaces.Box):
        raise InputError(f"the model maps {observation_space} to {action_space}; expected Box to Discrete")
    policy_class, keywords = attributes["policy_class"], dict(attributes["policy_kwargs"])
    arguments: list[Any] = [observation_space, action_space]
    if not _is_ars(attributes):  # ARS policies have no learning rate schedule and no optimizer
        arguments.append(lambda progress: 0.0)
        parameters = inspect.signature(policy_class).parameters.values()
        if any(each.name == "optimizer_class" or each.kind is each.VAR_KEYWORD for each in parameters):
            keywords |= {"optimizer_class": _skip_optimizer, "optimizer_kwargs": {}}
    with torch.random.fork_rng(devices=[]):
        policy = policy_class(*arguments, **keywords)
    policy.load_state_dict(weights)
    policy.set_training_mode(False)
    return Checkpoint(
        policy=policy,
        exploration_rate=float(attributes.get("exploration_rate", 0.0)),
        is_off_policy="buffer_size" in attributes,
        is_trained=bool(attributes.get("num_timesteps")),
        last_observations=attributes.get("_last_obs"),
        original_observations=attributes.get("_last_original_obs"),
        episode_lengths=tuple(int(episode["l"]) for episode in attributes.get("ep_info_buffer") or ()),
        step_count=_count_env_steps(attributes),
    )


def _count_env_steps(attributes: Mapping[str, Any]) -> int | None:
    """Return None after resumed training, and for a model saved in mid-step by a callback, whose progress lags."""
    step_total, step_limit = attributes["num_timesteps"], attributes["_total_timesteps"]
    if not step_limit or attributes["_num_timesteps_at_start"] or _is_ars(attributes):
        return None
    is_current = attributes["_current_progress_remaining"] == 1.0 - step_total / step_limit
    return step_total // attributes["n_envs"] if is_current else None


def _is_ars(attributes: Mapping[str, Any]) -> bool:
    return "n_delta" in attributes


def _skip_optimizer(*args: Any, **kwargs: Any) -> None:
    """Replaces the optimizer class. Constructing a torch optimizer imports `torch._dynamo`, which takes seconds."""
