"""The default: a small network weighs each possible next cell by who went there before and by the line of travel.

The counts that it is fitted on come from other stretches of time than the trip's own, as they will when it is served.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.course import Course
from boundfor.models.layers import half_precision
from boundfor.models.next_cell.counts import Counts
from boundfor.models.next_cell.model import TOP, Ranking, Recipe
from boundfor.models.next_cell.motion import LEGS, Motion
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.serving import Ints
from boundfor.models.training import Run, fit
from boundfor.models.weights import load_weights, restore, stored_weights
from boundfor.tracks.geo.geohash import joined

CONTEXTS = (
    "cell",
    "cell back1",
    "cell back1 back2",
    "cell back1 back2 back3",
    "cell back1 back2 back3 back4 back5",
    "cell back1 spot13",
    "cell spot32 heading8",
    "cell spot5 heading24",
    "cell spot13 pace",
    "cell back1 back2 pace",
    "cell back1 origin",
    "cell back1 district",
    "vehicle cell",
    "vehicle cell back1",
    "vehicle cell back1 back2",
    "vehicle cell back1 back2 back3 back4",
    "vehicle cell back1 spot13",
    "vehicle cell spot32 heading8",
    "vehicle cell back1 pace",
    "vehicle cell back1 hours",
    "vehicle cell half",
    "vehicle cell origin",
    "backwards cell back1 back2",
    "backwards cell back1 spot13",
    "backwards vehicle cell back1",
)
CHOICES = 12
WIDTH = 64
MOST_EPOCHS = 20
BLIND_EPOCHS = 10  # where no trips are held out
BATCH = 512
MAX_MOVES = 2_000_000  # of more, the latest are counted. This bounds the bundle.
MAX_EXAMPLES = 600_000  # of those moves, to fit the network on
STRANGERS = 0.08
STRANGE_PLACES = 0.02  # the shares of examples fitted without their vehicle's counts, and without any


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first = nn.Linear(len(CONTEXTS) + 5 * LEGS + 4, 2 * WIDTH)
        self.whole = nn.Sequential(first, nn.ReLU(), nn.Linear(2 * WIDTH, 2 * WIDTH), nn.ReLU())
        self.told = nn.Linear(2 * WIDTH, WIDTH)
        self.hints = nn.Linear(2 * WIDTH, CHOICES * 4)
        self.each = nn.Linear(2 * len(CONTEXTS) + LEGS + TRAIL + 6 + 4, WIDTH)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
        self.elsewhere = nn.Linear(2 * WIDTH, 1)
        # Start at zero, so that a context that never occurs in training has no effect:
        first.weight.data[:, : len(CONTEXTS)] = self.each.weight.data[:, : 2 * len(CONTEXTS)] = 0

    def forward(self, counts: Tensor, entry: Tensor, choices: Tensor) -> Tensor:
        """[n, CHOICES + 1] logits, the last for a cell that is not among the choices."""
        totals = counts.sum(1, keepdim=True)
        with half_precision(self):
            whole = self.whole(torch.cat([(1 + totals[:, 0]).log() / 3, entry], 1))
            hints = self.hints(whole).unflatten(1, (CHOICES, -1))
            each = self.each(torch.cat([(1 + counts).log() / 2, counts / (totals + 0.5), choices, hints], 2))
            scores = self.score(each + self.told(whole)[:, None])[..., 0]
            elsewhere = self.elsewhere(whole)
        return torch.cat([scores.masked_fill(choices[..., 0] == 0, -1e4), elsewhere], 1).float()


@dataclass(frozen=True)
class Ranker:
    counts: Counts
    network: Network

    @classmethod
    def learn(cls, visits: Visits, held: Visits | None, run: Run[Recipe]) -> tuple[Self, Course]:
        visits = _latest(visits)
        at = np.sort(np.random.default_rng(run.recipe.seed).permutation(visits.followed)[:MAX_EXAMPLES])
        examples = _examples(visits, at, Counts.held_out(visits, at, CONTEXTS))
        counts = Counts.learn(visits, CONTEXTS)
        tests = _examples(held, held.followed, [(counts, np.arange(len(held.followed)))]) if held else []
        own = np.array(["vehicle" in context for context in CONTEXTS])
        torch.manual_seed(run.recipe.seed)
        network = Network()

        def log_loss(columns: Iterable[Tensor], known: Tensor | int = 1) -> Tensor:
            seen, entry, choices, truth = (column.float() for column in columns)
            return functional.cross_entropy(network(seen * known, entry, choices), truth.long())

        def loss(some: Ints, rng: np.random.Generator) -> Tensor:
            known = rng.random((len(some), 1, 1)) > np.where(own, STRANGERS + STRANGE_PLACES, STRANGE_PLACES)
            return log_loss((column[some] for column in examples), torch.from_numpy(known))

        batch = min(BATCH, len(at) // 16 + 1)
        plan = replace(run.plan(MOST_EPOCHS if held else BLIND_EPOCHS, batch, 0.05), patience_epochs=1)
        course = fit(network, loss, len(at), plan, "ranker", (lambda: log_loss(tests).item()) if held else None)
        load_weights(network, stored_weights(network))
        return cls(counts, network), course

    def recounted(self, visits: Visits) -> Self:
        return replace(self, counts=Counts.learn(_latest(visits), CONTEXTS))

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        restore(network := Network(), bundle)
        table = bundle.part("counts")
        return cls(Counts(CONTEXTS, table["keys"], table["counts"]), network)

    def parts(self) -> dict[str, Arrays]:
        table: Arrays = {"keys": self.counts.keys, "counts": self.counts.counts}
        return {"weights": stored_weights(self.network), "counts": table}

    def rank(self, visits: Visits, at: Ints) -> Ranking:
        moves, inputs = _inputs(self.counts, Motion.of(visits, at))
        with torch.inference_mode():
            chances, best = self.network(*map(torch.from_numpy, inputs)).softmax(1)[:, :-1].topk(TOP)
        return Ranking(np.take_along_axis(moves, best.numpy()[..., None], 1), chances.double().numpy())


def _latest(visits: Visits) -> Visits:
    latest = np.argsort(-visits.start_ms, kind="stable")
    return visits.subset(((visits.lengths[latest] - 1).cumsum() <= MAX_MOVES)[latest.argsort()])


def _examples(visits: Visits, at: Ints, parts: Iterable[tuple[Counts, Ints]]) -> list[Tensor]:
    """The network's inputs and the right choice, in half precision. A part is some places in `at`, and their counts."""
    columns: list[Tensor] = []
    for counts, places in parts:
        moves, inputs = _inputs(counts, Motion.of(visits, at[places]))
        right = (moves == visits.move(at[places])[:, None]).all(axis=2)
        found = [*inputs, np.where(right.any(axis=1), right.argmax(axis=1), CHOICES)]
        columns = columns or [torch.empty(len(at), *x.shape[1:], dtype=torch.half) for x in found]
        for column, x in zip(columns, found, strict=True):
            column[places] = torch.from_numpy(x).clamp(max=60_000).half()
    return columns


def _inputs(counts: Counts, motion: Motion) -> tuple[Ints, list[NDArray[np.float32]]]:
    """The choices, and for the network: their counts, the manner of the entry, and where each lies from there."""
    moves, seen = counts.look_up(motion, CHOICES)
    length_m = np.linalg.norm(motion.legs_m, axis=2)
    headings = motion.legs_m / (length_m[..., None] + 1)
    speeds = length_m / (motion.legs_s + 0.1)
    rows = len(moves)
    entry = [
        headings.reshape(rows, -1),
        *(np.log1p(x) / 2 - 1 for x in (length_m / 10, motion.legs_s / 5, speeds)),
        4 * motion.spot - 2,
        np.log(np.minimum(motion.spot, 1 - motion.spot) + 0.003) / 2 + 1,
    ]
    spot = motion.spot[:, None]
    cell_m = motion.cell_m[:, None]
    middle_m = (moves + 0.5 - spot) * cell_m
    edge_m = (spot.clip(moves, moves + 1) - spot) * cell_m
    away_m = np.linalg.norm(middle_m, axis=2, keepdims=True) + 1
    code = joined(moves)
    trail = joined(motion.trail)
    choices = [
        code[..., None] != 0,
        np.log1p(np.abs(moves)),
        np.log1p(np.abs(edge_m) / 10) / 2,
        np.log(away_m / 600),
        middle_m / away_m @ headings.transpose(0, 2, 1),
        code[..., None] == trail[:, None],
    ]
    return moves, [seen, *(np.concatenate(x, axis=-1, dtype=np.float32) for x in (entry, choices))]
