"""MPA-NDF (Zhang Chi and Gu Yijun): multi-scale phase aggregation with a deep neural decision forest.

Local tokens at three scales and global tokens pass a convolution and a 60-unit dense layer, then convolutions of 32
and 64 kernels, phase-aware token mixing (Tang et al., Wave-MLP), four reducing convolutions, and a neural decision
forest (Kontschieder et al.) of 80 trees of depth 10. One model learns from 10, 20 and 30 s resamplings together.

Assumed, where the paper is silent:
- Each of the 12 local matrices and 4 global tokens has its own 16 kernels and dense layer, and gives one row of a
  16 by 60 matrix, which suits the paper's 16 by 1 kernels. The poolings take that to 16 by 20, 16 by 8 and 8 by 8.
  Section 2.1.3 has the first two downsample, and 3.1.3 has them keep the size, which would make the layers after them
  7.5 times the work. This follows 2.1.3.
- Tokens are mixed along both axes, over 7 neighbours, beside a plain channel branch, as in Wave-MLP.
- Every tree sees all 64 reduced values. Leaves are learned by backpropagation, through a softmax.

Departures:
- The worker's cleaning replaces the speed limits for each mode, which need the label.
- There is no Savitzky-Golay filter. The paper smooths fixes a second apart, before it thins them. Over samples 10 to
  30 s apart, the filter would span minutes and wipe out stops. (Bundles of release 0.1 were trained that way.)
- Tokens are compressed with asinh and standardised, and each convolution of the matrix is batch-normalised.
- Fixes under 10 s apart are thinned. The paper has no live use: here the segment is a trip's last 20 samples.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays
from boundfor.models.layers import half_precision
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.network import Batch, Network
from boundfor.models.mode.steadying import averaged
from boundfor.models.mode.stretches import MODES, Stretches
from boundfor.models.mode.tokens import (
    ATTRIBUTES,
    GLOBAL_TOKENS,
    SCALES,
    SIZE,
    attributes_of,
    global_tokens,
    local_tokens,
)
from boundfor.models.ragged import chunks
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Loss

BETA = 32  # the kernels of the first convolution of the matrix
TREES = 80
DEPTH = 10
KERNELS = 16
UNITS = 60
REDUCED = 64
ROWS = [parts for parts in SCALES for _ in range(ATTRIBUTES)] + [1] * GLOBAL_TOKENS  # tokens in each matrix
LEAST_SAMPLES = 5  # for a live answer
AT_ONCE = 64  # segments: each has a number for every leaf of the forest


def tokens_of(segments: Stretches, *, smoothed: bool = False) -> Floats:
    """[segments, sum(ROWS), SIZE] the local tokens at each scale, then the global ones, all compressed."""
    tokens = []
    for rows in chunks(np.arange(len(segments)), AT_ONCE):
        some = segments.pick(rows)
        series = attributes_of(some, smoothed=smoothed)
        local = [local_tokens(some, series, parts).reshape(len(some), -1, SIZE) for parts in SCALES]
        tokens.append(np.concatenate([*local, global_tokens(some, series)], axis=1))
    return np.asarray(np.arcsinh(10 * np.concatenate(tokens)))


def convolution(inputs: int, outputs: int, height: int, width: int) -> nn.Module:
    """A convolution that keeps the size, with batch normalisation and ReLU."""
    padding = nn.ZeroPad2d(((width - 1) // 2, width // 2, (height - 1) // 2, height // 2))
    norm = nn.BatchNorm2d(outputs, momentum=0.4)  # training averages its statistics again, with the weights
    return nn.Sequential(padding, nn.Conv2d(inputs, outputs, (height, width)), norm, nn.ReLU())


def _extractor(rows: int) -> nn.Module:
    """From a matrix of so many tokens to UNITS numbers."""
    return nn.Sequential(
        nn.Conv1d(SIZE, KERNELS, min(2, rows)),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(KERNELS * max(1, rows - 1), UNITS),
        nn.ReLU(),
    )


class WaveMixing(nn.Module):
    """Mixes neighbouring tokens as waves, |x| e^(iθ), by their real and imaginary parts."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.amplitude = nn.Conv2d(channels, channels, 1)
        self.phase = convolution(channels, channels, 1, 1)
        self.real = nn.Conv2d(channels, channels, (height, width), padding="same", groups=channels, bias=False)
        self.imaginary = nn.Conv2d(channels, channels, (height, width), padding="same", groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        amplitude = self.amplitude(x)
        phase = self.phase(x)
        mixed: Tensor = self.real(amplitude * phase.cos()) + self.imaginary(amplitude * phase.sin())
        return mixed


class Forest(nn.Module):
    """The neural decision forest. A sample reaches each leaf with the product of the soft decisions on the way."""

    def __init__(self) -> None:
        super().__init__()
        self.decisions = nn.ParameterList(
            torch.randn(TREES, 2**level, REDUCED + 1) / REDUCED**0.5 for level in range(DEPTH)
        )
        self.leaves = nn.Parameter(torch.zeros(TREES, 2**DEPTH, len(MODES)))
        # Leaves start out alike within each eighth of a tree, or no decision would matter enough to be learned.
        self.leaves.data += 2 * torch.randn(TREES, 8, len(MODES)).repeat(1, 2**DEPTH // 8, 1)

    def forward(self, x: Tensor) -> Tensor:
        reach = x.new_ones(TREES, 1, len(x))  # [trees, nodes of this level, samples]
        with_bias = functional.pad(x, (0, 1), value=1).T
        for weights in self.decisions:
            with half_precision(self):
                logits = weights.flatten(0, 1) @ with_bias
            left = reach * logits.view_as(reach).sigmoid()
            reach = torch.cat([left, reach - left], 1)
        leaf_chances = self.leaves.flatten(0, 1).T.softmax(0)
        return (leaf_chances @ reach.flatten(0, 1)).T / TREES


class MpaNdf(Network):
    step_s = 10
    history = 20
    memory = 2 * len(MODES)
    epochs = 20
    batch = 64
    learning_rate = 6e-3
    weight_decay = 0.1
    smoothed = False

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self.extract = nn.ModuleList(_extractor(rows) for rows in ROWS)
        self.widen = nn.Sequential(
            convolution(1, BETA, 1, 3),
            nn.AdaptiveAvgPool2d((len(ROWS), 20)),
            convolution(BETA, 2 * BETA, 1, 3),
            nn.AdaptiveAvgPool2d((len(ROWS), 8)),
        )
        self.waves = nn.ModuleList(
            [WaveMixing(2 * BETA, 7, 1), WaveMixing(2 * BETA, 1, 7), nn.Conv2d(2 * BETA, 2 * BETA, 1)]
        )
        self.channels = nn.Conv2d(2 * BETA, 2 * BETA, 1)
        self.reduce = nn.Sequential(
            convolution(4 * BETA, BETA, 16, 1),
            convolution(BETA, BETA // 2, 16, 1),
            nn.AdaptiveAvgPool2d(8),
            convolution(BETA // 2, BETA // 4, 2, 1),
            convolution(BETA // 4, 1, 1, 1),
            nn.AdaptiveAvgPool2d(8),
        )
        self.forest = Forest()

    @classmethod
    def untrained(cls, corpus: Corpus) -> tuple[Self, Loss, int]:
        return cls.for_segments(corpus.trips.mixed_segments())

    @classmethod
    def for_segments(cls, segments: Stretches) -> tuple[Self, Loss, int]:
        tokens = tokens_of(segments)
        modes = torch.from_numpy(segments.mode[segments.first]).long()
        network = cls({"mean": tokens.mean(0), "deviation": tokens.std(0) + 1e-3})

        def loss(examples: Ints, _: np.random.Generator) -> Tensor:
            return functional.nll_loss(network(tokens[examples]).clamp(1e-6).log(), modes[examples])

        return network, loss, len(tokens)

    def forward(self, tokens: Floats) -> Tensor:
        dtype = self.forest.leaves.dtype
        standardised = torch.from_numpy((tokens - self.tables["mean"]) / self.tables["deviation"]).to(dtype)
        matrices = torch.split(standardised.mT, ROWS, 2)
        x = torch.stack([extract(matrix) for extract, matrix in zip(self.extract, matrices, strict=True)], 1)
        with half_precision(self):
            x = self.widen(x[:, None].to(memory_format=torch.channels_last))  # the faster layout on a CPU
            mixed = self.channels(sum(branch(x) for branch in self.waves))
            x = self.reduce(torch.cat([x, mixed], 1))
        chances: Tensor = self.forest(x.flatten(1).to(dtype))
        return chances

    def classify(self, segments: Stretches) -> Tensor:
        return torch.cat([self(tokens) for tokens in chunks(tokens_of(segments, smoothed=self.smoothed), AT_ONCE)])

    def follow(self, batch: Batch, memory: Floats) -> Floats:
        samples = batch.samples
        new = batch.new
        begin = samples.before(self.history - 1)[new]
        chances = self.classify(samples.cut(begin, new - begin + 1)).numpy()
        return averaged(chances, batch, memory, LEAST_SAMPLES)
