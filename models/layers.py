"""Layers that torch has too, written out where its own are slow on a CPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class WaveGRU(nn.Module):
    """A GRU over sequences laid out as `Waves`. Unlike nn.GRU's, its backward pass is linear in their length."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.input = nn.Linear(inputs, 3 * width)  # reset gate, update gate, new value
        self.recurrent = nn.Linear(width, 3 * width, bias=False)
        self.input.bias.data[width : 2 * width] = torch.linspace(-1, 3, width)  # memories from one step to twenty

    def forward(self, x: Tensor, sizes: list[int], before: Tensor | None = None) -> Tensor:
        """[items, inputs] -> [items, width]. No gradient reaches `before`, the state to go on from."""
        inputs = widened(self.input(x))
        weight = self.recurrent.weight
        before = inputs.new_zeros(sizes[0], self.width) if before is None else before.detach()
        if not torch.is_grad_enabled():
            plain, _ = _scan(inputs, weight, before, sizes)
            return plain
        with torch.autocast(x.device.type, enabled=False):
            states: Tensor = _Scan.apply(inputs, weight, before, sizes)
        return states

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        """The states after one more item of each sequence."""
        return torch.gru_cell(x, state, self.input.weight, self.recurrent.weight, self.input.bias)


def _scan(gates: Tensor, weight: Tensor, state: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
    """The states, and what each step recalled of the one before. `gates` goes in as inputs and comes out activated."""
    width = weight.shape[1]
    transposed = weight.T
    begin = 0
    parts = [2 * width, width]  # both gates, and the new value
    recalled = torch.empty_like(gates)
    states = gates.new_empty(len(gates), width)
    for size in sizes:
        step = slice(begin, begin + size)
        begin += size
        state = state[:size]
        recall_both, recall_new = torch.mm(state, transposed, out=recalled[step]).split_with_sizes(parts, 1)
        both, new = gates[step].split_with_sizes(parts, 1)
        reset, update = both.add_(recall_both).sigmoid_().chunk(2, 1)
        new.copy_(_tanh(torch.addcmul(new, reset, recall_new)))
        state = torch.lerp(new, state, update, out=states[step])
    return states, recalled


def _tanh(x: Tensor) -> Tensor:
    """tanh in place. On a CPU numpy's takes a seventh of the time of torch's."""
    if not x.is_cpu:
        return x.tanh_()
    array = x.numpy()
    np.tanh(array, out=array)
    return x


class _Scan(torch.autograd.Function):
    """`_scan` with its gradient."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, before: Tensor, sizes: list[int]) -> Tensor:
        gates = inputs.clone()
        states, recalled = _scan(gates, weight, before, sizes)
        ctx.save_for_backward(gates, recalled, states, weight, before)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """A gradient for each argument of `forward`, or None where it has none."""
        gates, recalled, states, weight, before = ctx.saved_tensors
        sizes = ctx.sizes
        reset, update, new = gates.chunk(3, 1)
        _, _, recall_new = recalled.chunk(3, 1)
        previous = torch.cat([state[:size] for state, size in zip((before, *states.split(sizes)), sizes, strict=False)])

        # 1. The slope of each state by its step's sums, before their activation.
        by_new = (1 - update) * (1 - new * new)
        by_recall = by_new * reset
        by_reset = by_recall * recall_new * (1 - reset)
        by_update = (previous - new) * update * (1 - update)
        slopes = torch.stack([by_reset, by_update, by_recall], 1)

        # 2. Back through the steps, which turns the slopes into the gradients of what was recalled.
        grad = grads[0].clone()
        grad_at = grad.split_with_sizes(sizes)
        slopes_at = slopes.split_with_sizes(sizes)
        update_at = update.split_with_sizes(sizes)
        for step in reversed(range(len(sizes))):
            to_recall = slopes_at[step].mul_(grad_at[step][:, None]).flatten(1)
            if step:
                grad_at[step - 1][: sizes[step]].addcmul_(grad_at[step], update_at[step]).addmm_(to_recall, weight)

        # 3. The inputs have the same gradients, but for the new value, whose input does not pass the reset gate.
        to_weight = slopes.flatten(1).T @ previous
        slopes[:, 2] = grad * by_new
        return slopes.flatten(1), to_weight, None, None


class SummedEmbedding(nn.Embedding):
    """[n, lookups] rows -> [n, width]. Unlike nn.EmbeddingBag's, its backward pass does not sort."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.05)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return torch.embedding(self.weight, input.T).sum(0)
        summed: Tensor = _Sum.apply(self.weight, input)
        return summed


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows = rows
        ctx.shape = table.shape
        return functional.embedding_bag(rows, table.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        grad = grads[0].contiguous()
        total = grad.new_zeros(ctx.shape)
        for rows in ctx.rows.T.contiguous():
            total.index_add_(0, rows, grad)
        return total, None


def half_precision(module: nn.Module) -> AbstractContextManager[Any]:
    """bfloat16 products while training, where the hardware has them. Answers are never worked out in it."""
    if not module.training:
        return nullcontext()
    weights = next(module.parameters())
    return torch.autocast(weights.device.type, torch.bfloat16, enabled=has_bfloat16(weights))


def has_bfloat16(x: Tensor) -> bool:
    """Whether the hardware that holds a tensor multiplies in bfloat16."""
    if x.is_cuda:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # private, so it may go
    return bool(is_supported and is_supported())


def widened(x: Tensor) -> Tensor:
    """What `half_precision` gave, as float32. Any other tensor stays as it is."""
    return x.float() if x.itemsize < 4 else x
