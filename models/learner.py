"""How any task is trained and scored. A task gives the parts that are its own as a `Learner`."""

import hashlib
import math
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays, Bundle, write_bundle
from boundfor.models.recipe import BaseRecipe
from boundfor.models.report import Findings, tell
from boundfor.models.serving import Mask
from boundfor.models.tasks import TASKS
from boundfor.models.training import Run
from boundfor.models.trip_settings import FACT
from boundfor.tracks.geo.zones import Zone
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.log import TapLog
from boundfor.tracks.transit.network import StationNetwork
from boundfor.tracks.trip import Trip

_DEVIATIONS = 5  # beyond chance, at which trips count as trained on

E = TypeVar("E")  # a task's examples


class Data(Protocol):
    """What the user gave, to be read in the form that a task needs. What cannot be read is counted in `skipped`."""

    paths: list[Path]
    rules: Rules
    trip_when: str | None
    timezone: str  # the fleet's
    skipped: Counter[str]

    def trips(self) -> Iterator[Trip]:
        """Cleaned and cut as by the worker."""

    def labelled_pings(self) -> tuple[Iterator[Ping], Sequence[tuple[str, int, int, str]]]:
        """And, once all have been read, the labels: vehicle id, first and last millisecond, and travel mode."""

    def taps(self, also: Sequence[Path] = (), bundle: Bundle | None = None) -> TapLog: ...

    def stations(self, path: Path, used: Set[str]) -> StationNetwork: ...


class Seen(NamedTuple):
    found: Mask  # the examples that a bundle has on record
    by_chance: float = 0  # how many new examples its record would claim by mistake


@dataclass(frozen=True)
class Trial:
    """One task's bundles, and how to score them."""

    bundles: Sequence[Bundle]
    limit: int = 20_000
    skip_seen: bool = False
    minutes: float | None = None  # for each fit, where a protocol fits a model again
    zones: Sequence[Zone] | None = None
    keeping: Keeping = field(default_factory=Keeping)
    backtester: Callable[[Any], Any] | None = None  # the engine, through which destination models are asked

    def refit(self, bundle: Bundle) -> Run[Any]:
        """A run that fits the bundle's recipe again, within this trial's time."""
        settings = {"arch": bundle.manifest.get("arch"), **bundle.manifest["recipe"]}
        recipe = learner_of(bundle.task).recipe(**settings)
        return Run(replace(recipe, minutes=self.minutes or recipe.minutes))

    def unseen(self, trips: Any) -> Mask:
        """Which trips no bundle was trained on.

        It refuses training trips, unless they are as few as a bundle's record would claim by chance.
        """
        seen = np.zeros(len(trips), np.bool_)
        for bundle in self.bundles:
            if bundle.is_place_free and "tuning" not in bundle.manifest:  # it has no trips on record
                continue
            found, by_chance = trained_on(bundle, trips)
            if found.sum() > by_chance + _DEVIATIONS * math.sqrt(by_chance) and not self.skip_seen:
                raise BoundforError(
                    f"{bundle.name} was trained on {found.sum():,} of these {len(trips):,} trips, so they are no test: "
                    "give later trips, or add --skip-seen to score only the others"
                )
            seen |= found
        if seen.all():
            raise BoundforError("every one of these trips was trained on: give later trips")
        return ~seen


@dataclass(frozen=True, kw_only=True)
class Learner(Generic[E]):
    recipe: type[BaseRecipe]  # names the architectures; its fields are options of `train`
    # Given Data and a recipe. Its keyword parameters are options of `train` too, and its docstring is the help.
    gather: Callable[..., E]
    # Facts for the manifest, and the parts. The fact "verdict" is a TrainingVerdict.
    fit: Callable[[E, Run[Any]], tuple[dict[str, Any], dict[str, Arrays]]]
    record: Callable[[E], Arrays]  # what a bundle keeps, to know its training data again
    recognise: Callable[[E, Arrays], Seen]
    score: Callable[[Data, Data | None, Trial], Findings]  # given the data to score, and earlier data
    record_part: str = "ledger"
    files: str | None = None  # the files to ask for, unless it learns from plain trips, which a topic can give too


def learner_of(task: str) -> Learner[Any]:
    if task not in TASKS:
        raise BoundforError(f"the task is one of {', '.join(TASKS)}, not {task!r}")
    return cast(Learner[Any], resolve_name(TASKS[task].learner))


def trained_on(bundle: Bundle, examples: Any) -> Seen:
    learner = learner_of(bundle.task)
    return learner.recognise(examples, bundle.part(learner.record_part))


def train_bundle(
    task: str,
    examples: Any,
    out: Path,
    recipe: BaseRecipe,
    timezone: str = "UTC",
    clock: Callable[[], float] = time.monotonic,
    trip_settings: dict[str, Any] | None = None,
    backtester: Callable[[Any], Any] | None = None,
) -> Bundle:
    """Fits a task's model and writes its bundle. A destination model needs the engine as its `backtester`.

    Checkpoints lie beside `out` until the bundle is written, so the same call resumes an interrupted run.
    """
    learner = learner_of(task)
    out = out.resolve()
    identity = _digest((examples, replace(recipe, name=None, credit=None), timezone))
    run = Run(recipe, timezone, clock, out, identity, backtester=backtester)
    facts, parts = learner.fit(examples, run)
    verdict = facts.get("verdict")
    if verdict:
        facts["verdict"] = asdict(verdict)
        tell(" ".join(verdict.sentences()))
    if trip_settings:
        facts[FACT] = trip_settings
    parts[learner.record_part] = parts.get(learner.record_part, {}) | learner.record(examples)
    bundle = write_bundle(out, task, recipe.name or out.name, {"credit": recipe.credit, **facts}, parts)
    for checkpoint in run.checkpoints:
        checkpoint.path.unlink(missing_ok=True)
    return bundle


class _StablePickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> str | None:
        return repr(sorted(obj)) if isinstance(obj, set) else None  # a set's order differs between processes


def _digest(value: object) -> str:
    digest = hashlib.sha256()
    sink = SimpleNamespace(write=digest.update)
    pickler = _StablePickler(sink, protocol=5, buffer_callback=lambda buffer: digest.update(buffer.raw()))
    pickler.dump(value)
    return digest.hexdigest()
