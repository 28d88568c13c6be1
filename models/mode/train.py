"""From labelled trips to a bundle."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import torch

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays
from boundfor.models.course import Course
from boundfor.models.mode.architectures import ARCHITECTURES, REVISION
from boundfor.models.mode.averaging import Averaged
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.held_out import Exam, held_out_of
from boundfor.models.mode.network import Network
from boundfor.models.mode.stretches import LEAST_FIXES, MODES, UNLABELLED
from boundfor.models.recipe import BaseRecipe
from boundfor.models.training import Loss, Run, fit
from boundfor.models.training_verdict import TrainingVerdict
from boundfor.models.weights import stored_weights

LEAST_SEGMENTS = 10
LEAST_STEPS = 2000
UNWATCHED_STEPS = 300  # that the default epochs allow, with trips held out and with none
PATIENCE = 300


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "gru"
    """gru, or mpa-ndf as published."""
    architectures = ARCHITECTURES


def fit_network(corpus: Corpus, run: Run[Recipe], label: str) -> tuple[Network, TrainingVerdict | None]:
    segments = corpus.trips.segments(10)
    kind = ARCHITECTURES[run.recipe.arch]
    if len(segments) < LEAST_SEGMENTS or len(set(segments.mode[segments.first])) < 2:
        raise BoundforError(
            f"{label} needs {LEAST_SEGMENTS} labelled stretches or more, of two modes or more, each with {LEAST_FIXES} "
            f"fixes at least 10 s apart; there are {len(segments)}, of {len(set(segments.mode[segments.first]))} modes"
        )
    if kind.learns_live and (corpus.served.mode == UNLABELLED).all():
        raise BoundforError(f"{label} needs labelled trips that move: a worker would take all of these for stops")
    rows = held_out_of(corpus.trips, run.recipe.seed)
    known = corpus.pick(~rows)
    held = corpus.pick(rows)
    exam = None
    if rows.any() and len(known.trips.segments(10)) and (known.served.mode != UNLABELLED).any():
        exam = Exam.live(held) if kind.learns_live else Exam.of_segments(held.trips.mixed_segments())
    torch.manual_seed(run.recipe.seed)
    network, course = fit_lessons(*kind.untrained(known if exam else corpus), exam, run, label)
    if not exam:
        return network, None
    verdict = exam.verdict(network, course, known.trips)
    network.add_to_tables(held.trips)
    return network, verdict


def fit_lessons(
    network: Network, loss: Loss, examples: int, exam: Exam | None, run: Run[Recipe], label: str
) -> tuple[Network, Course]:
    epochs = max(network.epochs, (LEAST_STEPS if exam else UNWATCHED_STEPS) / max(1, examples // network.batch))
    plan = replace(run.plan(epochs, network.batch, network.weight_decay, network.learning_rate), patience=PATIENCE)
    both = Averaged(network, loss)
    return both.average, fit(
        both, both.loss, examples, plan, label, partial(exam.brier_score, both.average) if exam else None
    )


def fit_model(corpus: Corpus, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    (network, verdict) = fit_network(corpus, run, "training")
    trips = corpus.trips
    legs = trips.mode[trips.legs()[0]].tolist()
    recipe = {name: value for name, value in asdict(run.recipe).items() if name not in ("name", "credit")}
    counts = {mode: legs.count(number) for number, mode in enumerate(MODES)}
    facts: dict[str, Any] = {
        "recipe": recipe,
        "training": {"users": len(corpus.users), "trips": len(trips), "legs": counts},
    }
    facts |= {"revision": REVISION} | ({"verdict": verdict} if verdict else {})
    return facts, {"weights": stored_weights(network), "tables": network.tables}
