"""What the worker would say of a file or a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import orjson

from boundfor.api.dispatching import SiteSettings
from boundfor.api.errors import python_errors
from boundfor.api.inputs import Inputs, Models, Sources, paths_of
from boundfor.api.runner import Runner, Sent
from boundfor.api.settings import PredictKeywords, refuse_rest, take
from boundfor.engine.build import TAPS_TASK, open_bundles
from boundfor.messages.errors import BoundforError
from boundfor.models.report import report_counts
from boundfor.replay.files import read_fleet, read_values
from boundfor.replay.reading import Reading
from boundfor.tracks.advice import advice
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.transit.tap import encode_tap
from boundfor.tracks.wire import Wire

if TYPE_CHECKING:
    import pyarrow  # type: ignore[import-untyped]


@python_errors()
def predict(
    data: Sources,
    *,
    models: Models | None = None,
    every_ping: bool = False,
    topic: str | None = None,
    close: bool = False,
    history: Sources | None = None,
    **settings: Unpack[PredictKeywords],
) -> "pyarrow.Table":
    """The last prediction for each trip, as if it were still under way, or with `every_ping` all of them.

    `data` is a path, a pandas, polars or Arrow table, or a list of those. The result has a row for each message and a
    column for each of its fields. `topic` chooses another output, such as gps.trips, and `close` ends the trips that
    are open at the end. It learns from each trip as it ends, and `history` holds earlier trips, journeys or taps.
    """
    from boundfor.api.tables import table_of  # pyarrow is slow to load

    keywords: dict[str, Any] = dict(settings)
    inputs = Inputs.of(data, keywords)
    keeping = take(Keeping, keywords)
    sites = SiteSettings.of(keywords)
    refuse_rest(keywords, "predict()")
    answers = Answers(inputs, paths_of(models), topic, paths_of(history, "history"), keeping, sites)
    table = table_of(answers.type, answers.messages(every_ping, close))
    answers.report_unused()
    return table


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
        if not (paths := inputs.paths):
            raise BoundforError("give one or more files or tables to predict")
        bundles = open_bundles(models)
        inputs = inputs.for_bundles(bundles.values())
        taps = inputs.tap_files(bundles.get(TAPS_TASK))
        values: Iterator[bytes] | None
        self._reading: Reading | None = None
        if of_taps := list(bundles) == [TAPS_TASK] or taps.recognises(paths[0]):
            if TAPS_TASK not in bundles:
                raise BoundforError(
                    f"{paths[0]} holds journeys or taps: give a --model from `boundfor train {TAPS_TASK}`"
                )
            wire = Wire()
            values = taps.values(paths[0]) if len(paths) == 1 else None
            values = values or map(encode_tap, taps.read(paths))
        else:
            wire = inputs.wire()
            values = read_values(paths[0], inputs.reading(wire)) if len(paths) == 1 else None
        # Some formats mark each track's last ping as its end, whether or not the trip was over.
        self._ends_are_real = values is not None or bool(inputs.trip_when)
        if values is None:
            self._reading = inputs.reading(wire)
            values = (encode_ping(ping, "engaged") for ping in read_fleet(paths, self._reading))
            wire = Wire(trip_when=inputs.trip_when and "engaged")
        self._inputs = inputs
        self._values = values
        self._runner = runner = Runner(
            bundles, of_taps, wire, inputs.rules, keeping, sites.dispatch(bundles, inputs.files.encoding)
        )
        self._kind = runner.kind_of(topic) if topic else runner.answers[0]
        self.type = runner.types[self._kind]
        if history and of_taps:
            runner.remember(taps.read(history))
        elif history:
            runner.learn(replace(inputs, paths=list(history)).trips())

    def messages(self, every_ping: bool, close: bool) -> Iterator[bytes]:
        """As JSON. They can be read once."""
        runner = self._runner
        kind = self._kind
        if kind in runner.answers and not (every_ping or close) and self._reading:
            self._values = chain(list(islice(self._values, 1)), self._values)  # which shows the format
            if self._reading.polylines:  # they are under way, so where they stop is no destination
                runner.stop_learning()
        sent = chain(runner.run(self._values, [kind]), runner.close([kind], only_ended=not close))
        messages = chain.from_iterable(values for _, values in sent)
        if kind == "trips" and not (self._ends_are_real or close):
            return (message for message in messages if orjson.loads(message)["reason"] != "end")
        if kind in runner.answers and not (every_ping or runner.of_taps):
            # A message names its trip between its id and its time, and no JSON string can hold an unescaped quote.
            return iter({m[m.index(b',"vehicle_id":') : m.index(b',"ts":')]: m for m in messages}.values())
        return messages

    def outputs(self, kinds: Sequence[str], close: bool = True) -> Iterator[Sent]:
        """Every message of several kinds, batch by batch."""
        return chain(self._runner.run(self._values, kinds), self._runner.close(kinds, only_ended=not close))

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
        report_counts("rejected", self._runner.state.reasons)
        report_counts("skipped", self._inputs.skipped)
        if not self._runner.of_taps:
            state = self._runner.state
            unused = state.reasons + state.fleet.idle
            if "predictions" in self._runner.answers:
                unused["thinned"] = state.counts["thinned"] - state.fleet.idle.total()
            if sentence := advice(state.counts["pings"], unused, state.fleet.rules):
                self._inputs.advise(sentence)
