"""Muon, and a cumulative L1 penalty."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
_ADAM_RMS = 0.2  # of a typical Adam update, so that both optimizers can share one learning rate
_ADAM_BETA2, _ADAM_EPSILON = 0.999, 1e-8


class Muon(torch.optim.Optimizer):
    """Steps along the Nesterov momentum with all its singular values set to about 1 (Jordan et al. 2024).

    `torch.optim.Muon` rejects convolution kernels and always uses bfloat16, which most laptop CPUs emulate.
    """

    def __init__(
        self, weights: Iterable[Tensor], learning_rate: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": learning_rate, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - _MOMENTUM)
                direction = orthogonalize_matrix(weights.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(direction.reshape_as(weights), alpha=group["lr"] * _ADAM_RMS * max(direction.shape) ** 0.5)


def orthogonalize_matrix(x: Tensor) -> Tensor:
    """Approximate U Vᵀ of the matrix's singular value decomposition, by five Newton-Schulz iterations."""
    if len(x) > x.shape[1]:
        return orthogonalize_matrix(x.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class CumulativeL1(torch.optim.Optimizer):
    """The L1 term as a cumulative penalty (Tsuruoka et al. 2009), at Adam's per-weight step size. Step it after Adam.

    A weight at 0 accumulates the penalty that could not be applied, so one noisy batch does not make it nonzero again.
    """

    def __init__(self, weights: Iterable[Tensor], learning_rate: float, l1: float) -> None:
        super().__init__(weights, {"lr": learning_rate, "l1": l1, "step_count": 0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            group["step_count"] += 1
            for weights in group["params"]:
                second_moment, total_penalty, applied_penalty = (
                    self.state[weights].setdefault(name, torch.zeros_like(weights))
                    for name in ("second_moment", "total_penalty", "applied_penalty")
                )
                second_moment.lerp_(weights.grad.square(), 1 - _ADAM_BETA2)
                gradient_rms = (second_moment / (1 - _ADAM_BETA2 ** group["step_count"])).sqrt() + _ADAM_EPSILON
                total_penalty += group["lr"] * group["l1"] / gradient_rms
                shrunk = weights.sign() * (weights.abs() - total_penalty - weights.sign() * applied_penalty).relu()
                applied_penalty += shrunk - weights
                weights.copy_(shrunk)
