"""The environment variables that the command changes."""

import os
import re

# A pod gets these for every Service in its namespace. Those of a Service named boundfor, boundfor-http or
# boundfor-model would be taken for --port, --http-port or --model.
_SERVICE = re.compile(r"BOUNDFOR_(\w+_)?(SERVICE_(HOST=|PORT)|PORT_\d+_(TCP|UDP|SCTP)|PORT=(tcp|udp|sctp)://)")


def use_one_thread(library: str) -> None:
    """Holds a library to one thread, as its idle ones would spin: OPENBLAS for numpy, OMP for torch.

    It must be called before that is imported.
    """
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")


def drop_service_variables() -> None:
    """Removes the variables that Kubernetes sets for Services, so that they are not read as options."""
    for name, value in list(os.environ.items()):
        if _SERVICE.match(f"{name}={value}"):
            del os.environ[name]
