"""Keeps the variables that Kubernetes sets from being read as options."""

import os
import re

# A pod gets these for every Service in its namespace. Those of a Service named boundfor, boundfor-http or
# boundfor-model would be taken for --port, --http-port or --model.
_SERVICE = re.compile(r"BOUNDFOR_(\w+_)?(SERVICE_(HOST=|PORT)|PORT_\d+_(TCP|UDP|SCTP)|PORT=(tcp|udp|sctp)://)")


def drop_service_variables() -> None:
    for name, value in list(os.environ.items()):
        if _SERVICE.match(f"{name}={value}"):
            del os.environ[name]
