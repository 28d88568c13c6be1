"""What the worker would send for some files, had they come by Kafka."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundfor.api.dispatching import SiteSettings
from boundfor.api.export_files import refuse_exports
from boundfor.api.inputs import Inputs
from boundfor.api.runner import Runner
from boundfor.engine.batch import Batch
from boundfor.engine.build import TAPS_TASK, open_bundles
from boundfor.engine.encoding.encoder import encode_answer
from boundfor.engine.encoding.trips import encode_trip
from boundfor.engine.names import TripKey
from boundfor.engine.results import TaskAnswer
from boundfor.messages.errors import BoundforError
from boundfor.models.report import report_counts
from boundfor.replay.files import read_fleet, read_values
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.tracks.advice import advice
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.transit.tap import encode_tap
from boundfor.tracks.wire import Wire

_ENGAGED = "engaged"  # the field of a ping that is made from a row, for the column that --trip-when names


class Feed(NamedTuple):
    """Files as the values of an input topic."""

    values: Iterator[bytes]
    wire: Wire  # decodes them
    reading: Reading | None = None  # of the files, unless they held the values themselves


class Answers:
    """One output's messages for some inputs. A JSON Lines file is read as topic values, in arrival order."""

    def __init__(
        self,
        inputs: Inputs,
        models: Sequence[Path],
        topic: str | None,
        history: Sequence[Path],
        keeping: Keeping,
        sites: SiteSettings = SiteSettings(),
    ) -> None:
        if not inputs.paths:
            raise BoundforError("give one or more files or tables to predict")
        bundles = open_bundles(models)
        inputs = inputs.for_bundles(bundles.values())
        tap_files = inputs.tap_files(bundles.get(TAPS_TASK))
        of_taps = list(bundles) == [TAPS_TASK] or tap_files.recognises(inputs.paths[0])
        if of_taps and TAPS_TASK not in bundles:
            raise BoundforError(
                f"{inputs.paths[0]} holds journeys or taps: give a --model from `boundfor train {TAPS_TASK}`"
            )
        self._inputs = inputs
        self._feed = _feed_of_taps(inputs.paths, tap_files) if of_taps else _feed_of_pings(inputs)

        dispatch = sites.dispatch(bundles, inputs.files.encoding)
        self._runner = Runner(bundles, of_taps, self._feed.wire, inputs.rules, keeping, dispatch)
        self._runner.refuses_swapped_sites = True
        self._kind = self._runner.kind_of(topic) if topic else self._runner.answers[0]
        self.type = self._runner.types[self._kind]
        if history and of_taps:
            refuse_exports(history)
            self._runner.remember(tap_files.read(history))
        elif history:
            self._runner.learn(history, inputs)

    def messages(self, *, every_ping: bool, close: bool) -> Iterator[bytes]:
        """The chosen output, as JSON. It can be read once."""
        runner = self._runner
        only_last = self._kind in runner.answers and not every_ping and not runner.of_taps
        if only_last and not close:
            self._learn_nothing_from_polylines()
        if only_last and self._kind == "predictions":
            runner.spare_earlier_predictions()
        batches = self.batches(close=close)
        if only_last:
            return self._last_predictions(batches) if self._kind == "predictions" else self._last_answers(batches)
        # Some formats mark each track's last ping as its end, whether or not the trip was over.
        ends_are_real = self._feed.reading is None or self._inputs.trip_when
        if self._kind == "trips" and not (ends_are_real or close):
            return _trips_not_marked_as_ended(batches)
        return chain.from_iterable(runner.json_of(batch, self._kind) for batch in batches)

    def batches(self, *, close: bool = True) -> Iterator[Batch]:
        """All that the engine makes of the inputs. With `close`, the trips that are open at their end are ended."""
        return chain(self._runner.run(self._feed.values), self._runner.close(only_ended=not close))

    def summary(self) -> str:
        counts = self._runner.state.counts
        if self._runner.of_taps:
            outcomes = ", ".join(f"{counts[name]:,} {name}" for name in ("predictions", "exits", "rejects"))
            return f"{counts['taps']:,} taps: {outcomes}"
        pings = counts["pings"]
        rejects = counts["rejects"]
        used = min(counts[self._runner.answers[0]], pings - rejects)
        return f"{pings:,} pings: {used:,} used, {pings - rejects - used:,} thinned, {rejects:,} rejected"

    def report_unused(self) -> None:
        """Tells the user what was rejected or skipped and, if that is most of the input, which setting would help."""
        state = self._runner.state
        report_counts("rejected", state.reasons)
        report_counts("skipped", self._inputs.skipped)
        if self._runner.of_taps:
            return
        unused = state.reasons + state.fleet.idle
        if "predictions" in self._runner.answers:
            unused["thinned"] = state.counts["thinned"] - state.fleet.idle.total()
        sentence = advice(state.counts["pings"], unused, state.fleet.rules)
        if sentence:
            self._inputs.advise(sentence)

    def _learn_nothing_from_polylines(self) -> None:
        """Takes rows of polylines to be under way, so that where they stop is remembered as no destination."""
        values, _, reading = self._feed
        if reading is None:
            return
        first = list(islice(values, 1))  # reading it shows the format
        self._feed = self._feed._replace(values=chain(first, values))
        if reading.polylines:
            self._runner.stop_learning()

    def _last_predictions(self, batches: Iterable[Batch]) -> Iterator[bytes]:
        """Each trip's last prediction, in the order in which the trips began. Few of the others are encoded."""
        last: dict[TripKey, bytes | None] = {}
        for _, predictions in batches:
            if not predictions:
                continue
            keys = [trip.key() for trip in predictions.asked.trips]
            last_rows = {key: row for row, key in enumerate(keys)}
            kept = np.zeros(len(keys), np.bool_)
            kept[list(last_rows.values())] = True
            records = self._runner.encoder.predictions(predictions.take(kept))
            values = {row: value for row, (_, value) in zip(np.flatnonzero(kept).tolist(), records, strict=True)}
            for key, row in last_rows.items():
                last[key] = values[row]
        return filter(None, last.values())

    def _last_answers(self, batches: Iterable[Batch]) -> Iterator[bytes]:
        """Each trip's last answer from a model that reads fixes."""
        last: dict[TripKey, TaskAnswer] = {}
        for batch in batches:
            for results in batch.results:
                for answer in results.answers[self._kind]:
                    last[answer.trip.key()] = answer
        return map(encode_answer, last.values())


def _feed_of_taps(paths: list[Path], tap_files: TapFiles) -> Feed:
    values = tap_files.values(paths[0]) if len(paths) == 1 else None
    return Feed(values or map(encode_tap, tap_files.read(paths)), Wire())


def _feed_of_pings(inputs: Inputs) -> Feed:
    wire = inputs.wire()
    if len(inputs.paths) == 1:
        values = read_values(inputs.paths[0], inputs.reading(wire))
        if values is not None:
            return Feed(values, wire)
    reading = inputs.reading(wire)
    pings = read_fleet(inputs.paths, reading)
    own_wire = Wire(trip_when=_ENGAGED if inputs.trip_when else None)
    return Feed((encode_ping(ping, _ENGAGED) for ping in pings), own_wire, reading)


def _trips_not_marked_as_ended(batches: Iterable[Batch]) -> Iterator[bytes]:
    for batch in batches:
        for results in batch.results:
            yield from (encode_trip(finished) for finished in results.trips if finished.trip.reason != "end")
