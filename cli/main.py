"""The `boundfor` command."""

import gc
import logging
import os
import sys
from importlib.metadata import version
from io import TextIOWrapper

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Env

from boundfor.cli.environment import drop_service_variables, use_one_thread
from boundfor.messages.errors import BoundforError

COMMANDS = {
    "demo": "Run a broker, a worker, a replay and a live view.",
    "broker": "Run one node of real Apache Kafka on loopback.",
    "worker": "Answer every ping or tap-in with a prediction, exactly once.",
    "bridge": "Feed gps.pings from HTTP, MQTT or GTFS-Realtime.",
    "replay": "Stream files, or a simulated fleet, into Kafka.",
    "tail": "Show a topic as a live table, or as JSON Lines in a pipe.",
    "dashboard": "Serve the live map.",
    "predict": "Print what the worker would say of a file's trips or taps.",
    "train": "Train a model on your own data.",
    "evaluate": "Score models beside baselines.",
    "sites": "Propose sites from where your trips end.",
    "memory": "Teach an app your history, or save what it remembers.",
    "reread": "Have the workers read the pings that they rejected for their schema.",
    "erase": "Have the workers forget vehicles or riders.",
    "retire": "Delete the internal topics and the group of an app that has been replaced.",
    "download": "Fetch a public data set.",
}
_INTERRUPTED = 130  # the status that shells give for Ctrl-C

app = App(
    name="boundfor",
    help="Where each vehicle is bound for, when it will arrive and how sure we are, on every GPS ping.",
    version=lambda: version("boundfor"),
    config=Env("BOUNDFOR_", command=False),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for place, (name, summary) in enumerate(COMMANDS.items()):  # imported on use: torch takes seconds to load
    app.command(f"boundfor.cli.{name}:{name}", name=name, help=summary, sort_key=place)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # it is None if it was closed
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the locale
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # a failure to connect is told once, by us
    drop_service_variables()
    use_one_thread("OPENBLAS")
    gc.set_threshold(100_000, 50, 100)  # modules and open trips are many long-lived objects, and make few cycles
    try:
        app(exit_on_error=False, print_error=False)
    except (BoundforError, CycloptsError) as error:
        sys.exit(f"boundfor: {' '.join(str(error).split())}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
    except OSError as error:
        sys.exit(f"boundfor: {error.filename}: {error.strerror}" if error.filename else f"boundfor: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        if "torch" not in sys.modules:  # which would complain of objects that were never freed
            gc.freeze()  # or Python searches them all for cycles as it exits
