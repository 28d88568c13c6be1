"""The Muon optimizer. torch's own always works in bfloat16, which takes nine times as long on a CPU that lacks it."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

from boundfor.models.layers import has_bfloat16

_MOMENTUM = 0.95
_ITERATIONS = 5  # of Newton-Schulz
_QUINTIC = (3.4445, -4.775, 2.0315)  # Keller Jordan's coefficients for it
_ADAMW_RMS = 0.2  # steps are scaled to the size of AdamW's, so that one learning rate suits both


class Muon(Optimizer):
    """Steps along each matrix's Nesterov momentum, with all its singular values brought near to 1."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = matrix.grad.lerp(momentum, _MOMENTUM)
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(_orthogonalised(direction), alpha=group["lr"] * _ADAMW_RMS * math.sqrt(max(matrix.shape)))


def _orthogonalised(x: Tensor) -> Tensor:
    rows, columns = x.shape
    if rows > columns:  # the smaller Gram matrix is the cheaper
        return _orthogonalised(x.T).T
    x = x / (x.norm() + 1e-12)
    linear, cubic, quintic = _QUINTIC
    x = x.bfloat16() if has_bfloat16(x) else x
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        higher_terms = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.addmm(x, higher_terms, x, beta=linear)
    return x
