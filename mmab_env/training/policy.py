"""`ArmNetwork` as a Stable-Baselines3 policy. Saved models refer to this module and to the layers by name."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from mmab_env.engine.index_features import N_INDEX_FEATURES
from mmab_env.features import N_FEATURES
from mmab_env.game.observations import Layout
from mmab_env.support.validation import InputError, validate_boolean, validate_integer
from mmab_env.training.network import ArmEncoder, ArmNetwork, append_index_features, pool_arms

DEFAULT_MAX_DEFICIT = 4.5


class ArmPolicy(ActorCriticPolicy):
    """An actor-critic policy that shares its weights across arms, so a trained model plays any K, J and T.

    If the environment provides privileged features, the critic is a separate network that reads them too.
    The actor never reads them, and the model is played without them.

    Args:
        observation_space: The space of an environment with `observation="statistics"`, without frame stacking.
        action_space: K actions, or K + 1 with `allow_idle`.
        lr_schedule: The learning rate schedule. The algorithm passes this and both spaces.
        width: The number of units in each hidden layer. Set it through `policy_kwargs`, like the next two.
        index_features: With hold actions, whether the networks also read `INDEX_FEATURES`. They are computed from
            the observations, which must therefore not be normalized.
        max_deficit: With index features, the evidence deficit in nats above which an arm is selected regardless of
            the network's scores. None leaves all exploration to the network.
        **kwargs: Keywords of `ActorCriticPolicy`, such as `optimizer_class`.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from mmab_env.training import TrainingEnv
        >>> env = TrainingEnv(4, means=[0.9, 0.5, 0.1], n_players=2, horizon=20)
        >>> PPO(ArmPolicy, env, policy_kwargs={"width": 16}).policy.width
        16
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        *,
        width: int = 32,
        index_features: bool = True,
        max_deficit: float | None = DEFAULT_MAX_DEFICIT,
        **kwargs: Any,
    ) -> None:
        self.width = validate_integer("width", width, 1)
        has_holds = getattr(observation_space, "action", None) == "hold"
        self.index_features = validate_boolean("index_features", index_features) and has_holds
        self.max_deficit = max_deficit if self.index_features else None
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def compute_logits(self, observations: Tensor, layout: Layout) -> Tensor:
        """Map observations (batch, layout.size) to logits (batch, actions). `layout.n_arms` may be any K."""
        return self._heads.run_actor(self._heads.build_inputs(self.pi_features_extractor(observations), layout))[0]

    @property
    def _heads(self) -> Any:
        return self.mlp_extractor

    def _get_constructor_parameters(self) -> dict[str, Any]:
        options = {"width": self.width, "index_features": self.index_features, "max_deficit": self.max_deficit}
        return super()._get_constructor_parameters() | options

    def _build(self, lr_schedule: Schedule) -> None:
        space = self.observation_space
        layout_fields = getattr(space, "layout", {})
        if layout_fields.get("observation") != "statistics":
            received = f"observation={layout_fields['observation']!r}" if layout_fields else f"the space {space}"
            raise InputError(
                f"ArmPolicy requires observation='statistics' and no wrapper that replaces the observation space, "
                f"such as VecFrameStack; received {received}"
            )
        layout = Layout(**layout_fields)
        allow_idle = self.action_space.n > layout.n_arms  # type: ignore[attr-defined]
        privileged_count = len(getattr(space, "privileged_features", ()))
        self.mlp_extractor = _ActorCriticHeads(  # type: ignore[assignment]
            layout, self.width, allow_idle, privileged_count, self.index_features, self.max_deficit
        )
        self.action_net, self.value_net = nn.Identity(), nn.Linear(self.width, 1)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]


class _ActorCriticHeads(nn.Module):
    """Replaces SB3's `MlpExtractor`. The actor's latent vector is the logits."""

    def __init__(
        self,
        layout: Layout,
        width: int,
        allow_idle: bool,
        privileged_count: int,
        index_features: bool,
        max_deficit: float | None,
    ) -> None:
        super().__init__()
        self.layout, self.index_features = layout, index_features
        input_count = N_FEATURES + index_features * N_INDEX_FEATURES + layout.statistics.start - layout.reward
        self.arms = ArmNetwork(input_count, width, max_deficit)
        self.idle = nn.Linear(2 * width, 1) if allow_idle else None
        self.critic = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.critic_arms = ArmEncoder(input_count + privileged_count, width) if privileged_count else None

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.build_inputs(observations, self.layout)
        logits, pooled = self.run_actor(inputs)
        if self.critic_arms is not None:
            privileged = _split_by_arm(observations[:, self.layout.size :], self.layout.n_arms)
            pooled = pool_arms(self.critic_arms.encode_arms(torch.cat([inputs, privileged], -1))[0])
        return logits, self.critic(pooled)

    def forward_actor(self, observations: Tensor) -> Tensor:
        return self.run_actor(self.build_inputs(observations, self.layout))[0]

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self(observations)[1]

    def build_inputs(self, observations: Tensor, layout: Layout) -> Tensor:
        """Return each arm's features, then the feedback and elapsed fraction repeated for each arm: (K, batch, n)."""
        features = observations[:, layout.statistics]
        per_arm = append_index_features(features) if self.index_features else _split_by_arm(features, layout.n_arms)
        shared = observations[:, layout.reward : layout.statistics.start].expand(layout.n_arms, -1, -1)
        return torch.cat([per_arm, shared], -1)

    def run_actor(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits (batch, actions) and the pooled embeddings (batch, 2 * width)."""
        scores, pooled = self.arms.score_arms(inputs)
        return (scores.T if self.idle is None else torch.cat([scores.T, self.idle(pooled)], 1)), pooled


def _split_by_arm(entries: Tensor, n_arms: int) -> Tensor:
    return entries.unflatten(1, (n_arms, -1)).transpose(0, 1)
