"""From finished trips to a bundle."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import torch

from boundfor.messages.errors import BoundforError
from boundfor.models.destination.architectures import ARCHITECTURES
from boundfor.models.destination.area import Area
from boundfor.models.destination.candidates import find_candidates
from boundfor.models.destination.context import Vocabulary
from boundfor.models.destination.corpus import MIN_TICKS, Corpus
from boundfor.models.destination.examples import TICKS_A_STEP, Examples
from boundfor.models.destination.mix import find_mix, latest_trips
from boundfor.models.destination.model import Calibration, Model, Setting
from boundfor.models.destination.network import Network
from boundfor.models.destination.predictor import serve
from boundfor.models.destination.privacy import ends_at_shared_place
from boundfor.models.destination.tuning import ARCH, Contents, memory_alone, memory_beside_network, on_disk, tune_memory
from boundfor.models.destination.wrapper import Published
from boundfor.models.forecast.forecast import ETA_QUANTILES, RADIUS_QUANTILE
from boundfor.models.memory.tuning import LEAST_TRIPS, Tuning
from boundfor.models.recipe import BaseRecipe
from boundfor.models.report import tell
from boundfor.models.serving import Ints
from boundfor.models.training import Plan, Run, best_device, fit
from boundfor.models.training_verdict import TrainingVerdict
from boundfor.models.weights import load_weights, stored_weights
from boundfor.tracks.geo.streets import StreetMap
from boundfor.tracks.trip import CADENCE_S

MIN_TRIPS = 200
MIN_SHARED_TRIPS = 100  # to fit a network on
MAX_TICKS = 4000  # of a trip that is fitted on: memory for the backward pass grows with it
LEAST_STEPS = 3000  # that a small fleet may take, however many passes that is
PATIENCE = 4  # passes. At the full learning rate, noise hides the slow gains of a large fleet for almost so long.
DRIFT_MARGIN = 0.015  # of coverage: added because future trips differ from the fitted ones more than held-out trips do
STREET_TRIPS = 50_000
CALIBRATION_TRIPS = 2000
CALIBRATION_CUTS = 10  # prefixes of each

# A batch has about TICKS_A_STEP ticks, within these limits.
LEAST_BATCH = 8
MOST_BATCH = 256
LEAST_BATCHES = 32  # in an epoch

# The last stage is a published model's wrapper, or the default model's point head, which is only tuned.
LAST_STAGE_BATCH = 64
WRAPPER_TRIPS = 40_000
WRAPPER_EPOCHS = 20
WRAPPER_RATE = 0.01
MIN_TUNING_TRIPS = 500
TUNING_EPOCHS = 4
TUNING_RATE = 7e-4


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "hse"
    """hse, hse-paper, hse-paper-grid, hse-paper-quadtree, tmm-lstm, lstm, mlp, or memory to only tune that model."""
    candidates: int | None = None
    """The most places to choose among. By default 512, or 128 for hse-paper and its ablations."""
    q1: int = 2
    """The grid has 2^q1 regions a side."""
    q2: int = 5
    """For hse-paper: levels of the quadtree inside a region."""
    architectures = (*ARCHITECTURES, ARCH)

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, high in (("candidates", 8000), ("q1", 5), ("q2", 12)):
            if getattr(self, option) is not None:
                self.check_range(option, 1, high)


class _Split(NamedTuple):
    """The numbers of a corpus's trips, by their use."""

    fitted: Ints  # these and the spare ones end at shared places
    spare: Ints  # held out, and not needed for calibration
    held_out: Ints
    latest: Ints  # the first of those held out, which are their vehicles' latest


def fit_model(corpus: Corpus, run: Run[Recipe]) -> Contents:
    """Tunes memory to the fleet and, unless that is all that is asked, fits a network of its area to mix with it."""
    seed = run.recipe.seed
    if run.recipe.arch == ARCH:
        tuning = tune_memory(corpus.as_driven, seed)
        if not tuning.verdicts:
            raise BoundforError(f"tuning needs {LEAST_TRIPS} finished trips or more, each of which goes somewhere")
        return memory_alone(tuning)

    rng = np.random.default_rng(seed)
    split = _split(corpus, rng)
    tuning = tune_memory(corpus.as_driven, seed)
    if len(split.fitted) < MIN_SHARED_TRIPS:
        tell(f"Under {MIN_SHARED_TRIPS} trips end where another vehicle has, too few for a network: memory answers")
        return memory_alone(tuning)
    facts, parts = _fit_network(corpus, split, tuning, run, rng)
    memory_facts, memory_parts = memory_beside_network(tuning)
    return facts | memory_facts, parts | memory_parts


def _fit_network(corpus: Corpus, split: _Split, tuning: Tuning, run: Run[Recipe], rng: np.random.Generator) -> Contents:
    """Trains and calibrates a network, and finds its mix with memory."""
    recipe = run.recipe
    fitted, _, held_out, latest = split
    setting, vocabulary = learn_setting(corpus, fitted, run, rng)
    examples = Examples(corpus, setting, vocabulary)

    torch.manual_seed(recipe.seed)
    network = ARCHITECTURES[recipe.arch](setting).to(best_device())
    plan = plan_for(network, corpus.lengths[fitted], run)
    watched = examples.held_out(network, held_out[:CALIBRATION_TRIPS])
    course = fit(network, examples.loss(network, fitted), len(fitted), plan, recipe.arch, watched)
    load_weights(network, stored_weights(network))  # from here on, the weights as they will be served
    calibration = _fit_last_stage(network, examples, split, plan)
    load_weights(network, stored_weights(network))

    factors = _calibrate(network, examples, calibration, rng)
    model = Model(recipe.arch, corpus.cadence_s, setting, stored_weights(network), vocabulary, factors)
    parts = model.parts() | {"streets": learn_streets(corpus, rng).to_arrays()}
    training = {
        "fitted_trips": len(fitted),
        "held_out_trips": len(held_out),
        "calibration_trips": len(calibration),
        "days": [_day(ms) for ms in (corpus.start_ms.min(), corpus.start_ms.max())],
        "epochs": round(course.steps / (len(fitted) // plan.batch), 2),
        "steps": course.steps,
        "seed": recipe.seed,
    }
    assert run.backtester
    with on_disk(tuning) as memory:
        mix, error_m, baselines = find_mix(serve(model, ""), memory, corpus, latest, rng, run.backtester)
    verdict = TrainingVerdict.of(course, "mean error", "m", f"{len(latest):,} trips", error_m, **baselines)
    return model.facts() | {"mix": asdict(mix), "training": training, "verdict": verdict}, parts


def learn_setting(
    corpus: Corpus, fitted: Ints, run: Run[Recipe], rng: np.random.Generator
) -> tuple[Setting, Vocabulary]:
    """Finds the area, the candidates and the vocabulary from the trips."""
    origins = corpus.degrees(corpus.first[fitted])
    ends = corpus.degrees(corpus.last[fitted])
    area = Area.learn(origins, ends, run.recipe.q1)
    most = run.recipe.candidates or ARCHITECTURES[run.recipe.arch].most_candidates
    candidates = find_candidates(area.project(*ends.T), most, rng)
    vocabulary = Vocabulary.learn(corpus.starts, run.timezone)
    typical_ticks = int(np.median(corpus.lengths))
    return Setting(area, candidates, vocabulary.rows, typical_ticks, run.recipe.q2, len(fitted)), vocabulary


def plan_for(network: Network, lengths: Ints, run: Run[Recipe]) -> Plan:
    """The plan of the main fit. `lengths` are those of the trips to fit on."""
    batch = int(np.clip(min(len(lengths) / LEAST_BATCHES, TICKS_A_STEP / lengths.mean()), LEAST_BATCH, MOST_BATCH))
    epochs = max(network.epochs, LEAST_STEPS * batch / len(lengths))
    plan = run.plan(epochs, batch, network.weight_decay, network.learning_rate)
    return replace(plan, muon=network.muon, patience_epochs=PATIENCE)


def learn_streets(corpus: Corpus, rng: np.random.Generator) -> StreetMap:
    trips_of = defaultdict[str, list[int]](list)
    for trip in rng.permutation(len(corpus))[:STREET_TRIPS].tolist():
        trips_of[corpus.starts[trip].vehicle_id].append(trip)
    return StreetMap.learn((map(corpus.track, trips) for trips in trips_of.values()), CADENCE_S)


def _split(corpus: Corpus, rng: np.random.Generator) -> _Split:
    usable = rng.permutation(np.flatnonzero(corpus.lengths <= MAX_TICKS))
    if len(usable) < MIN_TRIPS:
        raise BoundforError(
            f"training needs {MIN_TRIPS} finished trips or more, each of {MIN_TICKS} to {MAX_TICKS:,} ticks of "
            f"{corpus.cadence_s} s with no GPS jump, and there are {len(usable)}: give more, another --cadence-s, "
            "or --arch memory"
        )
    held_out = min(len(usable) // 6, CALIBRATION_TRIPS + len(usable) // 100)
    latest = latest_trips(corpus, usable, min(held_out, CALIBRATION_TRIPS) * 3 // 4)
    usable = np.concatenate([latest, usable[~np.isin(usable, latest)]])
    is_shared = ends_at_shared_place(corpus)
    fitted = usable[held_out:]
    spare = usable[CALIBRATION_TRIPS:held_out]
    private = np.count_nonzero(~is_shared[fitted])
    if private:
        tell(f"{private:,} trips end where no other vehicle has, so they are left to their vehicles' own memory")
    return _Split(fitted[is_shared[fitted]], spare[is_shared[spare]], usable[:held_out], latest)


def _fit_last_stage(network: Network, examples: Examples, split: _Split, plan: Plan) -> Ints:
    """Freezes the network and fits its last stage. Returns the held-out trips that are still unseen.

    A published model gets its wrapper. The default model's point stage has seen only the overconfident probabilities
    of training trips, so it is tuned on held-out trips, if there are some to spare.
    """
    network.freeze()
    plan = replace(plan, batch=min(plan.batch, LAST_STAGE_BATCH))
    fitted, spare, held_out, _ = split
    if isinstance(network, Published):
        some = fitted[:WRAPPER_TRIPS]
        epochs = min(plan.epochs, WRAPPER_EPOCHS, WRAPPER_TRIPS / len(some))
        plan = replace(plan, epochs=epochs, learning_rate=WRAPPER_RATE)
        fit(network, examples.loss(network, some), len(some), plan, "wrapper")
    elif len(spare) >= MIN_TUNING_TRIPS:
        plan = replace(plan, epochs=TUNING_EPOCHS, learning_rate=TUNING_RATE)
        fit(network, examples.loss(network, spare), len(spare), plan, "point")
        return held_out[:CALIBRATION_TRIPS]
    return held_out


def _calibrate(network: Network, examples: Examples, trips: Ints, rng: np.random.Generator) -> Calibration:
    """The factors that give these trips the promised coverage: split conformal prediction, at every completion."""
    ratios = []
    for answers, truth in examples.ask(network, trips, CALIBRATION_CUTS, rng):
        error = (answers.point - truth.end).norm(dim=1)
        low, _, high = answers.remaining.unbind(1)
        outcomes = torch.stack([error, truth.remaining, truth.remaining], 1)
        bounds = torch.stack([answers.radius, low, high], 1)
        ratios.append(outcomes / (bounds + 1e-6))
    to_radius, to_low, to_high = torch.cat(ratios).T
    low_quantile, _, high_quantile = ETA_QUANTILES
    return Calibration(
        radius=float(to_radius.quantile(RADIUS_QUANTILE + DRIFT_MARGIN)),
        early=float(to_low.quantile(low_quantile)),
        late=float(to_high.quantile(high_quantile)),
    )


def _day(ts_ms: int) -> str:
    return datetime.fromtimestamp(ts_ms / 1000, UTC).date().isoformat()
