"""The default: a small network weighs each possible next cell by who went there before and by the line of travel.

The counts that it is fitted on come from other stretches of time than the trip's own, as they will when it is served.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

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
from boundfor.models.serving import Floats, Ints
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
CHOICES = 12  # the cells that are weighed
HINTS = 4  # numbers that the entry as a whole hands to each choice
WIDTH = 64
MOST_EPOCHS = 20
BLIND_EPOCHS = 10  # where no trips are held out
BATCH = 512
WEIGHT_DECAY = 0.05
MAX_MOVES = 2_000_000  # of more, the latest are counted. This bounds the bundle.
MAX_EXAMPLES = 600_000  # of those moves, to fit the network on
STRANGERS = 0.08  # the share of examples that are fitted without their vehicle's counts
STRANGE_PLACES = 0.02  # and without any counts
_ENTRY_FEATURES = 5 * LEGS + 4
_CHOICE_FEATURES = 6 + LEGS + TRAIL
_LARGEST_HALF = 60_000  # a little under what half precision can hold
_NEVER = -1e4  # the logit of a place that holds no choice


class _Examples(NamedTuple):
    """The network's inputs and the right choice, in half precision."""

    counts: Tensor
    entry: Tensor
    choices: Tensor
    truth: Tensor  # CHOICES, if the next cell was not among them

    def pick(self, some: Ints) -> "_Examples":
        return _Examples(*(column[some] for column in self))


class Network(nn.Module):
    """Reads the entry as a whole, and in that light scores each choice."""

    def __init__(self) -> None:
        super().__init__()
        first = nn.Linear(len(CONTEXTS) + _ENTRY_FEATURES, 2 * WIDTH)
        self.whole = nn.Sequential(first, nn.ReLU(), nn.Linear(2 * WIDTH, 2 * WIDTH), nn.ReLU())
        self.told = nn.Linear(2 * WIDTH, WIDTH)
        self.hints = nn.Linear(2 * WIDTH, CHOICES * HINTS)
        self.each = nn.Linear(2 * len(CONTEXTS) + _CHOICE_FEATURES + HINTS, WIDTH)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
        self.elsewhere = nn.Linear(2 * WIDTH, 1)
        # Start at zero, so that a context that never occurs in training has no effect:
        first.weight.data[:, : len(CONTEXTS)] = 0
        self.each.weight.data[:, : 2 * len(CONTEXTS)] = 0

    def forward(self, counts: Tensor, entry: Tensor, choices: Tensor) -> Tensor:
        """[n, CHOICES + 1] logits, the last for a cell that is not among the choices."""
        totals = counts.sum(1, keepdim=True)
        with half_precision(self):
            whole = self.whole(torch.cat([(1 + totals[:, 0]).log() / 3, entry], 1))
            hints = self.hints(whole).unflatten(1, (CHOICES, -1))
            each = self.each(torch.cat([(1 + counts).log() / 2, counts / (totals + 0.5), choices, hints], 2))
            scores = self.score(each + self.told(whole)[:, None])[..., 0]
            elsewhere = self.elsewhere(whole)
        is_empty = choices[..., 0] == 0
        return torch.cat([scores.masked_fill(is_empty, _NEVER), elsewhere], 1).float()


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
        tests = _examples(held, held.followed, [(counts, np.arange(len(held.followed)))]) if held else None
        is_own = np.array(["vehicle" in context for context in CONTEXTS])
        hidden_share = np.where(is_own, STRANGERS + STRANGE_PLACES, STRANGE_PLACES)  # of each context
        torch.manual_seed(run.recipe.seed)
        network = Network()

        def log_loss(some: _Examples, known: Tensor | int = 1) -> Tensor:
            logits = network(some.counts.float() * known, some.entry.float(), some.choices.float())
            return functional.cross_entropy(logits, some.truth.long())

        def loss(some: Ints, rng: np.random.Generator) -> Tensor:
            known = rng.random((len(some), 1, 1)) > hidden_share
            return log_loss(examples.pick(some), torch.from_numpy(known))

        held_out = (lambda: log_loss(tests).item()) if tests else None
        batch = min(BATCH, len(at) // 16 + 1)
        plan = replace(run.plan(MOST_EPOCHS if held else BLIND_EPOCHS, batch, WEIGHT_DECAY), patience_epochs=1)
        course = fit(network, loss, len(at), plan, "ranker", held_out)
        load_weights(network, stored_weights(network))  # rounded as in a bundle
        return cls(counts, network), course

    def recounted(self, visits: Visits) -> Self:
        return replace(self, counts=Counts.learn(_latest(visits), CONTEXTS))

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        network = Network()
        restore(network, bundle)
        table = bundle.part("counts")
        return cls(Counts(CONTEXTS, table["keys"], table["counts"]), network)

    def parts(self) -> dict[str, Arrays]:
        table: Arrays = {"keys": self.counts.keys, "counts": self.counts.counts}
        return {"weights": stored_weights(self.network), "counts": table}

    def rank(self, visits: Visits, at: Ints) -> Ranking:
        moves, inputs = _inputs(self.counts, Motion.of(visits, at))
        with torch.inference_mode():
            logits = self.network(*map(torch.from_numpy, inputs))
            chances, best = logits.softmax(1)[:, :-1].topk(TOP)
        return Ranking(np.take_along_axis(moves, best.numpy()[..., None], 1), chances.double().numpy())


def _latest(visits: Visits) -> Visits:
    """The latest trips, up to MAX_MOVES in all."""
    latest_first = np.argsort(-visits.start_ms, kind="stable")
    kept = np.empty(len(visits), np.bool_)
    kept[latest_first] = (visits.lengths[latest_first] - 1).cumsum() <= MAX_MOVES
    return visits.subset(kept)


def _examples(visits: Visits, at: Ints, parts: Iterable[tuple[Counts, Ints]]) -> _Examples:
    """An example for each of these visits. A part is some counts, and the places in `at` that are to use them."""
    columns: list[Tensor] = []
    for counts, places in parts:
        moves, inputs = _inputs(counts, Motion.of(visits, at[places]))
        is_right = (moves == visits.move(at[places])[:, None]).all(axis=2)
        truth = np.where(is_right.any(axis=1), is_right.argmax(axis=1), CHOICES)
        arrays = [*inputs, truth]
        if not columns:
            columns = [torch.empty(len(at), *array.shape[1:], dtype=torch.half) for array in arrays]
        for column, array in zip(columns, arrays, strict=True):
            column[places] = torch.from_numpy(array).clamp(max=_LARGEST_HALF).half()
    return _Examples(*columns)


def _inputs(counts: Counts, motion: Motion) -> tuple[Ints, list[NDArray[np.float32]]]:
    """The choices, and for the network: their counts, the manner of the entry, and where each lies from there."""
    moves, seen = counts.look_up(motion, CHOICES)
    length_m = np.linalg.norm(motion.legs_m, axis=2)
    headings = motion.legs_m / (length_m[..., None] + 1)
    return moves, [seen, _entry_features(motion, length_m, headings), _choice_features(motion, moves, headings)]


def _entry_features(motion: Motion, length_m: Floats, headings: Floats) -> NDArray[np.float32]:
    """[n, _ENTRY_FEATURES]: each leg's heading, length, time and speed, and where the cell was entered."""
    speeds = length_m / (motion.legs_s + 0.1)
    from_edges = np.minimum(motion.spot, 1 - motion.spot)
    features = [
        headings.reshape(len(headings), -1),
        np.log1p(length_m / 10) / 2 - 1,
        np.log1p(motion.legs_s / 5) / 2 - 1,
        np.log1p(speeds) / 2 - 1,
        4 * motion.spot - 2,
        np.log(from_edges + 0.003) / 2 + 1,
    ]
    return np.concatenate(features, axis=-1, dtype=np.float32)


def _choice_features(motion: Motion, moves: Ints, headings: Floats) -> NDArray[np.float32]:
    """[n, CHOICES, _CHOICE_FEATURES]: where each choice lies from the entry."""
    spot = motion.spot[:, None]
    cell_m = motion.cell_m[:, None]
    to_middle_m = (moves + 0.5 - spot) * cell_m
    to_edge_m = (spot.clip(moves, moves + 1) - spot) * cell_m
    away_m = np.linalg.norm(to_middle_m, axis=2, keepdims=True) + 1
    code = joined(moves)[..., None]
    features = [
        code != 0,  # whether it is a choice at all
        np.log1p(np.abs(moves)),
        np.log1p(np.abs(to_edge_m) / 10) / 2,
        np.log(away_m / 600),
        to_middle_m / away_m @ headings.transpose(0, 2, 1),  # how well it lines up with each leg
        code == joined(motion.trail)[:, None],  # whether the trip has been there
    ]
    return np.concatenate(features, axis=-1, dtype=np.float32)
