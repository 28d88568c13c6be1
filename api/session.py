"""Live predictions in your own process."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Unpack

import msgspec

from boundfor.api.dispatching import SiteSettings
from boundfor.api.errors import python_errors
from boundfor.api.export_files import refuse_exports
from boundfor.api.inputs import Inputs, Models, Sources, paths_of
from boundfor.api.runner import Runner
from boundfor.api.settings import PredictKeywords, refuse_rest, take
from boundfor.engine.batch import Batch
from boundfor.engine.build import TAPS_TASK, open_bundles
from boundfor.messages import Message
from boundfor.messages.errors import BoundforError
from boundfor.models.trip_settings import with_remembered
from boundfor.tracks.keeping import Keeping

Value = Mapping[str, Any] | Message | bytes | str


class Session:
    """Follows a fleet as a worker does, without Kafka. Use it from one thread at a time.

    `models` are bundles, one for each task; by default the Porto model in Porto, and everywhere else the memory of the
    trips fed so far. `topics` names the outputs to return, such as gps.events; by default each model's answers.
    `history` is remembered first: paths or tables of earlier pings or taps, or exports of an app's memory.
    """

    @python_errors()
    def __init__(
        self,
        models: Models | None = None,
        *,
        topics: Sequence[str] = (),
        history: Sources | None = None,
        **settings: Unpack[PredictKeywords],
    ) -> None:
        keywords: dict[str, Any] = dict(settings)
        inputs = Inputs.of([], keywords)
        keeping = take(Keeping, keywords)
        sites = SiteSettings.of(keywords)
        refuse_rest(keywords, "Session()")
        bundles = open_bundles(paths_of(models))
        if TAPS_TASK in bundles and len(bundles) > 1:
            raise BoundforError(f"a session reads pings or taps, not both: give the {TAPS_TASK} model its own")
        rules, trip_when = with_remembered(bundles.values(), inputs.rules, inputs.trip_when)
        inputs = replace(inputs, rules=rules, trip_when=trip_when)
        dispatch = sites.dispatch(bundles)
        runner = Runner(bundles, TAPS_TASK in bundles, inputs.wire(), rules, keeping, dispatch)
        self._runner = runner
        named = [topics] if isinstance(topics, str) else dict.fromkeys(topics)
        self._kinds = [runner.kind_of(topic, "--topics") for topic in named] or runner.answers
        self._decoders = {kind: msgspec.json.Decoder(runner.types[kind]) for kind in self._kinds}
        earlier = paths_of(history, "history")
        if not runner.of_taps:
            runner.learn(earlier, inputs)
        elif earlier:
            refuse_exports(earlier)
            runner.remember(inputs.tap_files(bundles[TAPS_TASK]).read(earlier))

    @python_errors()
    def feed(self, pings: Value | Iterable[Value]) -> list[Any]:
        """Takes one ping or many, in arrival order, as dicts or JSON. Returns messages of `boundfor.messages`.

        Many at once are quicker, and get the same answers. The first ping rejected for each reason raises a warning.
        """
        if hasattr(pings, "columns"):
            raise BoundforError("feed takes dicts: give a table's rows as dicts, or the table to `boundfor predict`")
        listed = [pings] if isinstance(pings, Mapping | Message | bytes | str) else pings
        values = [_json(ping) for ping in listed]  # all of them first, so that a failure changes nothing
        known = self.rejected
        answers = self._decoded(self._runner.run(values))
        new = self.rejected.keys() - known
        if new and "rejects" not in self._kinds:
            warnings.warn(f"some input was rejected: {', '.join(sorted(new))}. See Session.rejected", stacklevel=3)
        return answers

    def close(self) -> list[Any]:
        """Ends every open trip, and returns the messages that follow from that. The session can be fed again."""
        return self._decoded(self._runner.close())

    @property
    def rejected(self) -> Counter[str]:
        """How many pings could not be used, by reason."""
        return Counter(self._runner.state.reasons)

    def _decoded(self, batches: Iterable[Batch]) -> list[Any]:
        """The batches as message types. Going by way of JSON is the quickest way to build those, and the worker's."""
        messages: list[Any] = []
        for batch in batches:
            for kind, decoder in self._decoders.items():
                messages += map(decoder.decode, self._runner.json_of(batch, kind))
        return messages


def _json(ping: object) -> bytes:
    if isinstance(ping, bytes):
        return ping
    if isinstance(ping, str):
        return ping.encode()
    return _ENCODER.encode(ping)


def _plain(value: Any) -> object:
    """Turns what a row of numpy or pandas holds into what JSON can. pandas marks a missing value with NA or NaT."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
