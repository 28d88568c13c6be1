"""What the worker would say of a file or a table."""

from typing import TYPE_CHECKING, Any, Unpack

from boundfor.api.answering import Answers
from boundfor.api.dispatching import SiteSettings
from boundfor.api.errors import python_errors
from boundfor.api.inputs import Inputs, Models, Sources, paths_of
from boundfor.api.settings import PredictKeywords, refuse_rest, take
from boundfor.tracks.keeping import Keeping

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
    column for each of its fields, but gps.stops has a row for each stop.

    `topic` chooses another output, such as gps.trips, and `close` ends the trips that
    are open at the end. It learns from each trip as it ends, and `history` holds earlier trips, journeys or taps.
    """
    from boundfor.api.tables import table_of  # pyarrow is slow to load

    keywords: dict[str, Any] = dict(settings)
    inputs = Inputs.of(data, keywords)
    keeping = take(Keeping, keywords)
    sites = SiteSettings.of(keywords)
    refuse_rest(keywords, "predict()")
    answers = Answers(inputs, paths_of(models), topic, paths_of(history, "history"), keeping, sites)
    table = table_of(answers.type, answers.messages(every_ping=every_ping, close=close))
    answers.report_unused()
    return table
