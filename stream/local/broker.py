"""Runs one node of real Apache Kafka on loopback."""

import base64
import codecs
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from boundfor.messages.errors import BoundforError
from boundfor.stream.local.jars import find_java, kafka_jars
from boundfor.stream.local.processes import Child, child, free_port

HOST = "127.0.0.1"
_START_TIMEOUT_S = 120
_READY = b"Kafka Server started"
_QUOTED_CHARACTERS = 300  # of a failed tool's output
_PRINTABLE_ASCII = range(32, 127)
_JVM = (
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-Xmn192m",
    "-XX:MaxTenuringThreshold=0",  # objects are copied once, which halves the pauses for garbage collection
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)


class Node:
    """One Kafka server and its folder. By default it runs alone; tests give `settings` to build clusters."""

    def __init__(
        self, folder: Path, port: int, settings: Mapping[str, object] | None = None, plugins: Sequence[Path] = ()
    ) -> None:
        self.folder = folder.absolute()
        self.port = port
        self.log = self.folder / "kafka.log"
        java = find_java()
        class_path = os.pathsep.join(str(path) for path in [kafka_jars() / "*", *plugins])
        self._java = [java, *_JVM, "-cp", class_path]
        self._config = self.folder / "server.properties"
        controller = f"{HOST}:{free_port()}"
        self._settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{controller}",
            "log.dirs": self.folder / "data",
            "num.partitions": 4,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            **(settings or {}),
        }

    @contextmanager
    def launch(self, cluster_id: str | None = None, format_options: Sequence[str] = ()) -> Iterator[Child]:
        """Runs the server while the block runs. A new folder is formatted first."""
        try:
            socket.create_server((HOST, self.port)).close()
        except (OSError, OverflowError) as error:
            raise BoundforError(
                f"cannot listen on port {self.port}: is it in use? Choose another with --port"
            ) from error
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._config.write_text("".join(f"{name}={_escape(value)}\n" for name, value in self._settings.items()))
        if not (self.folder / "data/meta.properties").exists():
            self._format(cluster_id or _new_cluster_id(), format_options)
        self.log.unlink(missing_ok=True)
        command = [*self._java, "kafka.Kafka", str(self._config)]
        with self.log.open("wb") as log, child(command, stdout=log, stderr=log) as process:
            yield process

    def wait_until_ready(self, process: Child) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while True:
            log = self.log.read_bytes()
            if _READY in log:
                return
            if b"Failed to acquire lock" in log:
                raise BoundforError(f"another broker is using {self.folder}: stop it, or give another --dir")
            if process.poll() is not None or time.monotonic() > deadline:
                raise BoundforError(f"Kafka did not start: see {self.log}")
            time.sleep(0.1)

    def _format(self, cluster_id: str, options: Sequence[str]) -> None:
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", f"--config={self._config}"]
        done = subprocess.run([*self._java, *tool, *options], capture_output=True, text=True)
        if done.returncode:
            output = done.stdout + done.stderr
            raise BoundforError(f"Kafka could not set up {self.folder}: {output[-_QUOTED_CHARACTERS:]}")


@contextmanager
def running_broker(folder: Path, port: int) -> Iterator[Child]:
    """Runs a lone broker, and enters the block once it is ready."""
    if "," in str(folder.absolute()):
        raise BoundforError(f"Kafka cannot keep its data in {folder.absolute()}: give a --dir with no comma in it")
    node = Node(folder, port)
    with node.launch() as process:
        node.wait_until_ready(process)
        yield process


def _new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _escape(value: object) -> str:
    """A value as Java's properties files hold it: ASCII, with backslash escapes in UTF-16."""
    encoded = str(value).encode("utf-16").removeprefix(codecs.BOM_UTF16)
    escaped = []
    for unit in memoryview(encoded).cast("H"):
        is_plain = unit in _PRINTABLE_ASCII and chr(unit) != "\\"
        escaped.append(chr(unit) if is_plain else f"\\u{unit:04x}")
    return "".join(escaped)
