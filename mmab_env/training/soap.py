"""The SOAP optimizer."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from mmab_env.support.validation import validate_real

MOMENTUM_DECAY, SECOND_MOMENT_DECAY, EPSILON = 0.9, 0.99, 1e-8
STEPS_PER_EIGENDECOMPOSITION = 20


class Soap(torch.optim.Optimizer):
    """Adam in the eigenbases of each matrix's gradient covariances (Vyas et al., arXiv:2409.11321, 2024).

    It computes full eigendecompositions, so it suits layers of up to a few hundred units.

    Args:
        params: Parameters or parameter groups, as for any torch optimizer.
        lr: The learning rate.

    Example:
        >>> layer = torch.nn.Linear(2, 1)
        >>> optimizer = Soap(layer.parameters(), lr=0.01)
        >>> layer(torch.ones(2)).backward()
        >>> optimizer.step()
    """

    def __init__(self, params: Iterable[Any], lr: float = 1e-3) -> None:
        super().__init__(params, {"lr": validate_real("lr", lr, 0)})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        """Update each parameter that has a gradient. Return the loss, if a `closure` computes it."""
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        gradient = torch.atleast_1d(parameter.grad)[..., None].flatten(1)
                        direction = _compute_direction(gradient, self.state[parameter])
                        parameter -= group["lr"] * direction.view_as(parameter)
        return loss


def _compute_direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    step = state["step"] = state.get("step", 0) + 1

    def update_average(name: str, value: Tensor, decay: float) -> Tensor:
        state[name] = state[name].lerp_(value, 1 - decay) if name in state else value * (1 - decay)
        return state[name]

    covariances = (
        update_average("rows", gradient @ gradient.T, SECOND_MOMENT_DECAY),
        update_average("columns", gradient.T @ gradient, SECOND_MOMENT_DECAY),
    )
    if step < STEPS_PER_EIGENDECOMPOSITION / 2 or step % STEPS_PER_EIGENDECOMPOSITION == 0:
        state["left"], state["right"] = (torch.linalg.eigh(each.double())[1].to(each) for each in covariances)
    left, right = state["left"], state["right"]
    momentum = left.T @ update_average("mean", gradient, MOMENTUM_DECAY) @ right
    second_moment = update_average("square", (left.T @ gradient @ right) ** 2, SECOND_MOMENT_DECAY)
    return left @ (momentum / ((second_moment / (1 - SECOND_MOMENT_DECAY**step)).sqrt() + EPSILON)) @ right.T
