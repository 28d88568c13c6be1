"""`boundfor predict`"""

import sys
from pathlib import Path

from boundfor.api.answering import Answers
from boundfor.cli.csv_output import write_csv
from boundfor.cli.environment import use_one_thread
from boundfor.cli.files import FileOptions
from boundfor.cli.options import MemoryOptions, TripOptions, WireOptions
from boundfor.cli.site_options import SiteOptions
from boundfor.messages import Prediction

_SITE_COLUMNS = {"SITE": "sites.0.name", "SITE_PROBABILITY": "sites.0.probability", "SITE_ETA_S": "sites.0.eta_s"}


def predict(
    path: Path,
    /,
    *,
    model: list[Path] | None = None,
    json: bool = False,
    every_ping: bool = False,
    topic: str | None = None,
    close: bool = False,
    history: tuple[Path, ...] = (),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    keeping: MemoryOptions = MemoryOptions(),
    sites: SiteOptions = SiteOptions(),
) -> None:
    """Print what the worker would say of a file's taps, or of its trips as if still under way. Needs no Kafka.

    Parameters
    ----------
    path
        Trips, pings, journeys or taps. JSON Lines are read as topic values, in arrival order.
    model
        As for `boundfor worker`.
    json
        Print each trip's last prediction message, in place of CSV.
    every_ping
        Print every message that the worker would send.
    topic
        The output to print, such as gps.events or gps.trips. By default, the model's own.
    close
        End the trips that are open at the end of the file.
    history
        Earlier trips, journeys or taps, or an export of an app's memory, to remember first. Repeat it for each file.
    """
    use_one_thread("OMP")
    answers = Answers(files.inputs([path], wire, rules), model or (), topic, history, keeping, sites)
    messages = answers.messages(every_ping=every_ping, close=close)
    if json or every_ping or not answers.type.COLUMNS:
        sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    else:
        write_csv(answers.type, messages, _SITE_COLUMNS if sites.sites and answers.type is Prediction else {})
    sys.stdout.flush()
    print(answers.summary(), file=sys.stderr)
    answers.report_unused()
