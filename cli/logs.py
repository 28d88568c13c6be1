"""Logging, as text or as JSON Lines, to standard error."""

import logging
import time

import orjson

# Brokers say these in the normal run of things, and the client retries. If they last, the worker reports it.
_ROUTINE = ("NotEnoughReplicasError", "GroupCoordinatorNotAvailableError", "because it is rebalancing")
_REPEAT_AFTER_S = 10


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "ts": record.created,
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


class _RateLimit(logging.Filter):
    """Lets each line of a library log once in 10 s: while a broker is down, aiokafka says so many times a second."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("boundfor"):
            return True
        if any(text in record.getMessage() for text in _ROUTINE):
            return False
        source = (record.pathname, record.lineno)
        now = time.monotonic()
        if source in self._last and now - self._last[source] < _REPEAT_AFTER_S:
            return False
        self._last[source] = now
        return True


def start_logging(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_RateLimit())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("boundfor").setLevel(logging.INFO)
    # Faust's services log under the name of the module that subclasses them.
    for name in ("aiokafka", "boundfor.stream.kafka.faust_hooks"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.captureWarnings(capture=True)
