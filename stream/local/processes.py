"""Child processes that never outlive the command that started them."""

import ctypes
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

BOUNDFOR = (sys.executable, "-m", "boundfor.cli")
_PR_SET_PDEATHSIG = 1

Child = subprocess.Popen[bytes]


@contextmanager
def child(command: Sequence[str], *, grace_s: float = 30, **options: Any) -> Iterator[Child]:
    """Runs a command while the block runs. It is then asked to stop, and killed after `grace_s`.

    It has a session of its own, so that Ctrl-C reaches the parent, which stops its children in order.
    """
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=_stop_with_parent, **options
    )
    try:
        yield process
    finally:
        try:
            process.terminate()
            process.wait(grace_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
            process.wait()


def interrupt_on_termination() -> None:
    """Makes SIGTERM and a closed terminal unwind the stack as Ctrl-C does, so that children are stopped."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
        return int(port)


def _stop_with_parent() -> None:
    """Has Linux send this child SIGTERM when its parent dies, even by kill -9."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
