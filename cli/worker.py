"""`boundfor worker`"""

import asyncio
import gc
import logging
import os
import sys
import time
from collections.abc import Callable, Container
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from boundfor.cli.environment import use_one_thread
from boundfor.cli.logs import start_logging
from boundfor.cli.options import KafkaOptions, MemoryOptions, TopicOptions, TripOptions, WireOptions
from boundfor.cli.registry import schemas_at
from boundfor.cli.site_options import SiteOptions
from boundfor.engine.base import Processor
from boundfor.engine.build import builders_of, open_bundles, processor_names
from boundfor.messages.errors import BoundforError
from boundfor.models.trip_settings import with_remembered
from boundfor.stream.kafka.membership import Terms, check_terms, terms_of
from boundfor.stream.kafka.provisioning import ensure_topics, has_topic
from boundfor.stream.local.processes import BOUNDFOR, child, interrupt_on_termination
from boundfor.stream.settings import Settings
from boundfor.tracks.geo.zones import Zone, read_zones

_CHILD_NUMBER = "_BOUNDFOR_PROCESS"  # the variable that tells a supervised process which it is
_POLL_S = 0.2


def worker(
    *,
    model: list[Path] | None = None,
    zones: Path | None = None,
    start: Annotated[Literal["earliest", "latest"], Parameter(name="--from")] = "earliest",
    processes: Annotated[int, Parameter(validator=Number(gte=1, lte=256))] = 1,
    commit_interval_ms: Annotated[int, Parameter(validator=Number(gte=0, lte=3000))] = 100,
    session_timeout_s: Annotated[int, Parameter(validator=Number(gte=6))] = 10,
    stall_timeout_s: Annotated[int, Parameter(validator=Number(gte=10))] = 120,
    http_host: str = "127.0.0.1",
    http_port: int | None = None,
    log_json: bool = False,
    schema_registry: str | None = None,
    schema_registry_password_file: Path | None = None,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    keeping: MemoryOptions = MemoryOptions(),
    sites: SiteOptions = SiteOptions(),
) -> None:
    """Answer every ping or tap-in with a prediction, exactly once, until Ctrl-C or SIGTERM.

    Parameters
    ----------
    model
        A bundle from `boundfor train`. Repeat it to serve several tasks. By default, the Porto model in Porto and
        memory everywhere else; `anywhere` is memory alone.
    zones
        GeoJSON polygons for the inbound forecast. By default, the model's own regions, and a grid elsewhere.
    start
        Where to start reading, the first time that this app id runs.
    processes
        How many workers to run here. Each uses one core, and at least one partition.
    commit_interval_ms
        The time between a busy partition's commits, and so about how long readers wait.
    session_timeout_s
        How long a silent worker keeps its partitions.
    stall_timeout_s
        Exit after this long with no progress.
    http_host
        Where /healthz, /readyz and /metrics listen.
    http_port
        Their port; further processes take the next ones. By default, the first that is free from 9464.
    log_json
        Log JSON Lines.
    schema_registry
        The URL of a Schema Registry, to read pings in Confluent's wire format. To log in, https://USER@HOST.
    schema_registry_password_file
        A file that holds that user's password. Or set BOUNDFOR_SCHEMA_REGISTRY_PASSWORD.
    """
    use_one_thread("OMP")
    schemas = schemas_at(schema_registry, schema_registry_password_file) if schema_registry else None
    settings = Settings(
        client=kafka.client(),
        topics=topics.topics(),
        start=start,
        commit_interval_s=commit_interval_ms / 1000,
        session_timeout_s=session_timeout_s,
        stall_timeout_s=stall_timeout_s,
        http_host=http_host,
        http_port=_own_port(http_port),
        schemas=schemas,
    )
    bundles = open_bundles(model or ())
    outlines = _outlines(zones, bundles) if zones else None
    cutting, trip_when = with_remembered(bundles.values(), rules, wire.trip_when)
    decoder = replace(wire.wire(), trip_when=trip_when, unframe=schemas.decode if schemas else None)
    dispatch = sites.dispatch(bundles)
    interrupt_on_termination()
    # First, so that a mistake shows at once.
    terms = terms_of(
        settings.topics, list(bundles), decoder, cutting, keeping, sites.alerts(), has_sites=bool(sites.sites)
    )
    asyncio.run(check_terms(settings.client, settings.topics.app_id, terms, session_timeout_s))
    if not (keeping.shares and "destination" in bundles):
        settings = _without_new_memory_topic(settings)
    asyncio.run(ensure_topics(settings.client, settings.topics, processor_names(bundles)))
    with suppress(KeyboardInterrupt):
        if processes > 1 and _CHILD_NUMBER not in os.environ:
            _supervise(processes)
            return
        if dispatch.sites:
            dispatch.sites.watch()
        _serve(settings, builders_of(bundles, decoder, cutting, outlines, keeping, dispatch), terms, log_json=log_json)


def _own_port(first_port: int | None) -> int | None:
    """This process's HTTP port: each that a supervisor starts takes the next."""
    if not first_port:
        return first_port
    return first_port + int(os.environ.get(_CHILD_NUMBER, 0))


def _outlines(zones: Path, tasks: Container[str]) -> list[Zone]:
    outlines = read_zones(zones)
    if "destination" not in tasks:
        raise BoundforError("--zones needs a --model for destination")
    return outlines


def _without_new_memory_topic(settings: Settings) -> Settings:
    """The settings of a worker that shares no memory. A topic from before is still kept in order, or emptied."""
    has_memory = asyncio.run(has_topic(settings.client, settings.topics.memory))
    return replace(settings, topics=replace(settings.topics, has_memory=has_memory))


def _serve(settings: Settings, builders: list[Callable[[], Processor[Any]]], terms: Terms, *, log_json: bool) -> None:
    """Runs one worker in this process, and exits with it."""
    gc.disable()  # until all is loaded: `run_worker` turns it on again
    import uvloop  # these are slow to load, and a supervisor needs neither

    from boundfor.stream.worker import run_worker

    start_logging(as_json=log_json)
    log = logging.getLogger(__name__)
    status = 1
    try:
        uvloop.new_event_loop().run_until_complete(run_worker(settings, builders, terms))
        status = 0
    except BoundforError as error:
        log.critical("%s", error)
    except Exception:
        log.critical("The worker failed, and commits nothing more", exc_info=True)
    logging.shutdown()
    os._exit(status)  # Faust's consumer thread never ends if its broker is gone


def _supervise(count: int) -> None:
    """Runs this command in so many processes. If one ends, all do, so that whatever restarts us hears of it."""
    with ExitStack() as stack:
        command = [*BOUNDFOR, *sys.argv[1:]]
        children = []
        for number in range(count):
            env = os.environ | {_CHILD_NUMBER: str(number)}
            children.append(stack.enter_context(child(command, env=env)))
        for process in children:
            stack.callback(process.terminate)  # all drain at the same time
        while all(process.poll() is None for process in children):
            time.sleep(_POLL_S)
    raise BoundforError("a worker process ended, so the others were stopped")
