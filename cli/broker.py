"""`boundfor broker`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from platformdirs import user_data_path

from boundfor.messages.errors import BoundforError
from boundfor.stream.local.broker import HOST, running_broker
from boundfor.stream.local.jars import KAFKA_VERSION
from boundfor.stream.local.processes import interrupt_on_termination


def broker(
    *,
    # Not BOUNDFOR_PORT, which is the dashboard's.
    port: Annotated[int, Parameter(env_var="BOUNDFOR_BROKER_PORT", allow_config=False)] = 9092,
    folder: Annotated[Path | None, Parameter(name="--dir")] = None,
) -> None:
    """Run one node of real Apache Kafka on loopback, until Ctrl-C.

    Parameters
    ----------
    port
        The port that clients connect to.
    folder
        Where its data and its log are kept. By default, in your user data folder.
    """
    folder = folder or user_data_path("boundfor") / "kafka"
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), running_broker(folder, port) as process:
        print(f"Kafka {KAFKA_VERSION} is ready on {HOST}:{port}, with its data in {folder}", flush=True)
        raise BoundforError(f"Kafka stopped by itself, with status {process.wait()}: see {folder / 'kafka.log'}")
