"""The optimiser of both networks."""

from collections.abc import Iterable

import torch

_MOMENTUM, _SLOW_MOMENTUM, _DECAY = 0.9, 0.98, 0.05
# The quintic that brings a matrix's singular values near 1 in five rounds (Jordan et al. 2024).
_A, _B, _C = 3.4445, -4.775, 2.0315
# The root-mean-square step of a weight over the learning rate, as AdamW's usually is (Liu et al. 2025).
_USUAL_STEP = 0.2


def _orthogonal(update: torch.Tensor) -> torch.Tensor:
    rows = update.flatten(1)
    rows = rows / (rows.norm() + 1e-12)
    for _ in range(5):
        gram = rows @ rows.T
        rows = _A * rows + (_B * gram + _C * gram @ gram) @ rows
    return rows.view(update.shape) * (_USUAL_STEP * rows.shape[1] ** 0.5)


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal for each convolution, and scaled as in Adam for other weights.

    torch's own Muon takes only matrices, and not the kernels of convolutions.

    Parameters
    ----------
    parameters : iterable of torch.Tensor
        The network's weights.
    """

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    def step(self) -> None:  # type: ignore[override, unused-ignore]
        """Move every weight once, along its gradient."""
        (group,) = self.param_groups
        for weight in group["params"]:
            gradient, state = weight.grad, self.state[weight]
            mean = state.setdefault("mean", torch.zeros_like(gradient)).lerp_(gradient, 1 - _MOMENTUM)
            # The last layer has too few outputs to have many directions.
            if weight.ndim > 1 and weight.shape[1] != 3:
                update = _orthogonal(gradient.lerp(mean, _MOMENTUM)) + _DECAY * weight.data
            else:
                square = state.setdefault("square", gradient**2).lerp_(gradient**2, 1 - _SLOW_MOMENTUM)
                update = 2 * mean / (square.sqrt() + 1e-8)
            weight.data.sub_(update, alpha=group["lr"])
