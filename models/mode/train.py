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
SEGMENT_CADENCE_S = 10  # at which those are counted
LEAST_STEPS = 2000  # that the default epochs allow, with trips held out
UNWATCHED_STEPS = 300  # and with none
PATIENCE = 300  # steps without improvement that end a fit


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "gru"
    """gru, or mpa-ndf as published."""
    architectures = ARCHITECTURES


def fit_network(corpus: Corpus, run: Run[Recipe], label: str) -> tuple[Network, TrainingVerdict | None]:
    """A trained network, and its verdict if any trips could be held out."""
    kind = ARCHITECTURES[run.recipe.arch]
    _refuse_too_little(corpus, kind, label)
    is_held = held_out_of(corpus.trips, run.recipe.seed)
    known = corpus.pick(~is_held)
    held = corpus.pick(is_held)
    exam = None
    if is_held.any() and _has_lessons(known):
        exam = Exam.live(held) if kind.learns_live else Exam.of_segments(held.trips.mixed_segments())

    torch.manual_seed(run.recipe.seed)
    untrained, loss, examples = kind.untrained(known if exam else corpus)
    network, course = fit_lessons(untrained, loss, examples, exam, run, label)
    if not exam:
        return network, None
    verdict = exam.verdict(network, course, known.trips)
    network.add_to_tables(held.trips)
    return network, verdict


def _refuse_too_little(corpus: Corpus, kind: type[Network], label: str) -> None:
    segments = corpus.trips.segments(SEGMENT_CADENCE_S)
    modes = len(set(segments.mode[segments.first]))
    if len(segments) < LEAST_SEGMENTS or modes < 2:
        raise BoundforError(
            f"{label} needs {LEAST_SEGMENTS} labelled stretches or more, of two modes or more, each with {LEAST_FIXES} "
            f"fixes at least {SEGMENT_CADENCE_S} s apart; there are {len(segments)}, of {modes} modes"
        )
    if kind.learns_live and (corpus.served.mode == UNLABELLED).all():
        raise BoundforError(f"{label} needs labelled trips that move: a worker would take all of these for stops")


def _has_lessons(corpus: Corpus) -> bool:
    """Whether it has both a segment and a labelled ping that a worker would follow."""
    return len(corpus.trips.segments(SEGMENT_CADENCE_S)) > 0 and bool((corpus.served.mode != UNLABELLED).any())


def fit_lessons(
    network: Network, loss: Loss, examples: int, exam: Exam | None, run: Run[Recipe], label: str
) -> tuple[Network, Course]:
    """Trains the network, and returns the running average of its weights."""
    least_steps = LEAST_STEPS if exam else UNWATCHED_STEPS
    steps_an_epoch = max(1, examples // network.batch)
    epochs = max(network.epochs, least_steps / steps_an_epoch)
    plan = replace(run.plan(epochs, network.batch, network.weight_decay, network.learning_rate), patience=PATIENCE)
    both = Averaged(network, loss)
    held_out = partial(exam.brier_score, both.average) if exam else None
    course = fit(both, both.loss, examples, plan, label, held_out)
    return both.average, course


def fit_model(corpus: Corpus, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    """The facts of a bundle's manifest, and its parts."""
    network, verdict = fit_network(corpus, run, "training")
    trips = corpus.trips
    leg_begins, _ = trips.legs()
    leg_modes = trips.mode[leg_begins].tolist()
    legs = {mode: leg_modes.count(number) for number, mode in enumerate(MODES)}
    facts: dict[str, Any] = {
        "recipe": {name: value for name, value in asdict(run.recipe).items() if name not in ("name", "credit")},
        "training": {"users": len(corpus.users), "trips": len(trips), "legs": legs},
        "revision": REVISION,
    }
    if verdict:
        facts["verdict"] = verdict
    return facts, {"weights": stored_weights(network), "tables": network.tables}
