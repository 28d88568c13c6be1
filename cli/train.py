"""`boundfor train`, with a command for each task."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from cyclopts import App, Parameter

from boundfor.api.inputs import Inputs
from boundfor.api.training import own_options, train_on
from boundfor.cli.files import FileOptions
from boundfor.cli.options import KafkaOptions, TripOptions, WireOptions
from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.models.report import report_counts
from boundfor.models.tasks import TASKS
from boundfor.models.trip_settings import given_settings
from boundfor.stream.kafka.reader import read_to_end
from boundfor.tracks.runs import is_simulated
from boundfor.tracks.trip import Trip
from boundfor.tracks.trip_record import is_trip_record, read_trip_record

if TYPE_CHECKING:
    from boundfor.models.learner import Learner

_PARAMETERS = """

Parameters
----------
paths
    Files or folders of trips.
out
    The folder for the bundle. A bundle that is already there is replaced.
topic
    Read the trips from this topic, such as gps.trips, in place of files.
"""

train = App(name="train", help="Train a model on your own data.")
for place, each in enumerate(TASKS.values()):
    train.command(f"{__name__}:{each.name}", name=each.name, help=each.summary, sort_key=place)


def __getattr__(task: str) -> Callable[..., None]:
    """Builds a task's command when it is run, as that loads torch. Its options follow from the task's `Learner`."""
    if task not in TASKS:
        raise AttributeError(task)
    from boundfor.models.learner import learner_of

    learner = learner_of(task)

    def command(
        *paths: Path,
        out: Path,
        topic: str | None = None,
        recipe: Any = learner.recipe(),  # type: ignore[call-arg]
        files: FileOptions = FileOptions(),
        wire: WireOptions = WireOptions(),
        rules: TripOptions = TripOptions(),
        kafka: KafkaOptions = KafkaOptions(),
        **own: Any,
    ) -> None:
        if bool(paths) == bool(topic):
            raise BoundforError(f"give {learner.files or 'either files of trips or --topic'}")
        if topic:
            inputs: Inputs = _TopicTrips([], files, {}, wire.trip_when, rules, kafka=kafka, topic=topic)
        else:
            inputs = files.inputs(paths, wire, rules)
        bundle = train_on(task, inputs, out, recipe, own)
        print(f"wrote {bundle.name} to {out}")

    options = _options(command, task, learner)
    command.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    command.__annotations__ = {option.name: option.annotation for option in options}
    summary, _, parameters = (inspect.getdoc(learner.gather) or "").partition("\n\nParameters\n----------\n")
    command.__doc__ = summary + _PARAMETERS + parameters  # where the task describes a parameter too, its words win
    return command


def _options(command: Callable[..., None], task: str, learner: "Learner[Any]") -> list[inspect.Parameter]:
    """The command's parameters for one task: with its recipe's type and its own options, and none that it ignores."""
    paths, out, topic, recipe, *groups, _own = inspect.signature(command).parameters.values()
    recipe = recipe.replace(annotation=Annotated[learner.recipe, Parameter(name="*", group="Model")])
    unused = set()
    if learner.files:  # it cannot learn from a topic of trips
        unused |= {"topic", "kafka"}
    if TASKS[task].input == "taps":
        unused.add("rules")
    options = [paths, out, topic, *own_options(learner.gather), recipe, *groups]
    return [option for option in options if option.name not in unused]


@dataclass(kw_only=True)
class _TopicTrips(Inputs):
    """Inputs whose trips are read from a topic."""

    kafka: KafkaOptions
    topic: str

    def trip_settings(self) -> dict[str, Any]:
        """Only the settings that the user repeats: a worker cut these trips, and its own are unknown."""
        return given_settings(self.rules, self.trip_when)

    def trips(self) -> Iterator[Trip]:
        """Each trip once, however often it was replayed."""
        seen: set[int] = set()
        for value in read_to_end(self.kafka.client(), self.topic):
            try:
                trip = _decode_trip(value)
            except UnusableError as error:
                self.skipped[error.reason] += 1
                continue
            identity = hash((trip.vehicle_id, trip.trip_id, int(trip.ts_ms[0])))
            if is_simulated(trip.run):
                self.skipped["simulated"] += 1
            elif identity in seen:
                self.skipped["repeat"] += 1
            else:
                seen.add(identity)
                yield trip
        report_counts("skipped", self.skipped)


def _decode_trip(value: bytes) -> Trip:
    try:
        message = orjson.loads(value)
    except orjson.JSONDecodeError:
        raise UnusableError("not_json") from None
    if type(message) is not dict or not is_trip_record(message):
        raise UnusableError("not_a_trip")
    return read_trip_record(message)
