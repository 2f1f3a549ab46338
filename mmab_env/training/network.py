"""Permutation-equivariant networks over arms, whose weights do not depend on K."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mmab_env.engine.index_features import (
    DEFICIT_INDEX,
    N_INDEX_FEATURES,
    NATS_SCALE,
    OVERDUE_SLOPE,
    write_index_features,
)
from mmab_env.features import N_FEATURES, squash_signed
from mmab_env.support.array_types import Float32Array
from mmab_env.support.validation import InputError, validate_real

# Centering and scaling the features, which lie in [0, 1], and scaling the scores both speed up learning.
FEATURE_CENTER = 0.5
FEATURE_SCALE = 4.0
SCORE_SCALE = 3.0


def append_index_features(features: Float32Array | Tensor) -> Tensor:
    """Split the features of observations by arm, and append each arm's `INDEX_FEATURES`.

    Args:
        features: (batch, K * 20), which is `observations[:, layout.statistics]`. No gradient flows back to it.

    Returns:
        The input of an `ArmNetwork`, of shape (K, batch, 32), on the device of `features`.

    Example:
        >>> from mmab_env.training import TrainingEnv
        >>> env = TrainingEnv(3, means=[0.9, 0.5], action="hold")
        >>> append_index_features(env.reset()[:, env.layout.statistics]).shape
        torch.Size([2, 3, 32])
    """
    tensor = torch.as_tensor(features, dtype=torch.float32)
    if tensor.ndim != 2 or not tensor.shape[1] or tensor.shape[1] % N_FEATURES:
        raise InputError(f"features must have shape (batch, K * {N_FEATURES}), not {tuple(tensor.shape)}")
    array = np.ascontiguousarray(tensor.numpy(force=True))
    if not (array.min(initial=0) >= 0 and array.max(initial=1) <= 1):
        raise InputError(
            f"index features require features in [0, 1], not in [{array.min():g}, {array.max():g}]; with normalized "
            "observations, give ArmPolicy policy_kwargs={'index_features': False}"
        )
    inputs = np.empty((tensor.shape[1] // N_FEATURES, len(tensor), N_FEATURES + N_INDEX_FEATURES), np.float32)
    write_index_features(array, inputs)
    return torch.from_numpy(inputs).to(tensor.device)


def pool_arms(embeddings: Tensor) -> Tensor:
    """Map (K, batch, width) to the mean and the maximum over arms, (batch, 2 * width)."""
    return torch.cat([embeddings.mean(0), embeddings.amax(0)], -1)


class ArmEncoder(nn.Module):
    """Embeds each arm, pools the embeddings, and combines each embedding with the pooled context.

    Saved models refer to the layers by name. Arms are the first axis, because pooling is fastest there.
    """

    def __init__(self, n_features: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(n_features, width)
        self.context = nn.Linear(2 * width, width)
        self.mix = nn.Linear(width, width, bias=False)

    def encode_arms(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map (K, batch, n_features) to encodings (K, batch, width) and pooled embeddings (batch, 2 * width)."""
        embeddings = self.embed((features - FEATURE_CENTER).mul_(FEATURE_SCALE)).relu()
        pooled = pool_arms(embeddings)
        return self.mix(embeddings).add_(self.context(pooled)).relu_(), pooled


class ArmNetwork(ArmEncoder):
    """Gives each arm a score.

    Args:
        n_features: The number of inputs per arm.
        width: The number of units in each hidden layer.
        max_deficit: If set, an arm whose evidence deficit exceeds this many nats gets a score that outweighs the
            network's, so no arm is abandoned on weak evidence. The inputs must start with the output of
            `append_index_features`.

    Example:
        >>> ArmNetwork(n_features=20, width=8)(torch.rand(5, 3, 20)).shape
        torch.Size([5, 3])
    """

    def __init__(self, n_features: int, width: int, max_deficit: float | None = None) -> None:
        super().__init__(n_features, width)
        self.deficit_limit = (
            1.0 if max_deficit is None else squash_signed(validate_real("max_deficit", max_deficit, 0), NATS_SCALE)
        )
        self.head = nn.Linear(width, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """Map features (K, batch, n_features) to scores (K, batch)."""
        return self.score_arms(features)[0]

    def score_arms(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores (K, batch) and the pooled embeddings (batch, 2 * width)."""
        encodings, pooled = self.encode_arms(features)
        scores = SCORE_SCALE * self.head(encodings)[..., 0]
        if self.deficit_limit < 1:
            scores = scores + OVERDUE_SLOPE * (features[..., DEFICIT_INDEX] - self.deficit_limit).relu_()
        return scores, pooled

    @torch.no_grad()
    def export_weights(self) -> dict[str, Float32Array]:
        """Return the weights as (inputs, outputs) matrices, with the scaling constants folded in."""
        tensors = {
            "embed": FEATURE_SCALE * self.embed.weight.T,
            "embed_bias": self.embed.bias - FEATURE_SCALE * FEATURE_CENTER * self.embed.weight.sum(1),
            "context": self.context.weight.T,
            "context_bias": self.context.bias,
            "mix": self.mix.weight.T,
            "head": SCORE_SCALE * self.head.weight[0],
            "deficit_limit": torch.tensor(self.deficit_limit),
        }
        return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}

    @torch.no_grad()
    def import_weights(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Set the layers from arrays in the form of `export_weights`. `max_deficit` keeps its value."""
        tensors = {name: torch.tensor(np.asarray(array, np.float32)) for name, array in arrays.items()}
        self.load_state_dict(
            {
                "embed.weight": tensors["embed"].T / FEATURE_SCALE,
                "embed.bias": tensors["embed_bias"] + FEATURE_CENTER * tensors["embed"].sum(0),
                "context.weight": tensors["context"].T,
                "context.bias": tensors["context_bias"],
                "mix.weight": tensors["mix"].T,
                "head.weight": tensors["head"][None] / SCORE_SCALE,
            }
        )
