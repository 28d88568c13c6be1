"""The private parts of Faust and aiokafka that we rely on. A new version of either may drop one without a word."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import aiokafka.consumer.fetcher
import aiokafka.producer.sender
import faust
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.message_accumulator import BatchBuilder, MessageAccumulator
from aiokafka.record.default_records import _DefaultRecordBatchPy
from faust.transport.drivers import aiokafka as stock

from boundfor.stream.kafka import aiokafka_hooks, faust_hooks

HOOK_FILES = [Path(module.__file__).resolve() for module in (aiokafka_hooks, faust_hooks)]
ROOT = HOOK_FILES[0].parents[2]
PartitionRecords = aiokafka_hooks.PartitionRecords  # aiokafka's own
(Connection,) = aiokafka.conn.AIOKafkaConnection.__bases__
HOOKS = {
    faust.App: ["_crash_reason", "_create_directories", "_new_transport"],
    faust.app.BootStrategy: ["enable_kafka_producer", "enable_web"],
    stock.Transport: ["Consumer"],
    stock.Consumer: ["_new_consumer_thread", "_thread", "getmany", "perform_seek", "verify_event_path"],
    stock.AIOKafkaConsumerThread: ["_consumer", "_create_worker_consumer", "_ensure_consumer"],
    AIOKafkaConsumer: ["_client", "_coordinator", "_fetcher", "_subscription"],
    aiokafka.consumer.fetcher.Fetcher: ["_fetch_task", "_proc_fetch_request", "_records"],
    GroupCoordinator: ["_pending_exception"],
    AIOKafkaProducer: ["_closed", "_message_accumulator", "_metadata", "_sender", "_txn_manager"],
    MessageAccumulator: ["_cluster"],
    BatchBuilder: ["_builder", "_relative_offset"],
    PartitionRecords: ["_consumer_record", "_contains_abort_marker", "_records", "_unpack_records"],
    _DefaultRecordBatchPy: ["_buffer", "_pos", "_read_msg"],
    aiokafka.consumer.fetcher: ["MemoryRecords", "PartitionRecords"],
    Connection: ["_do_sasl_handshake", "_ssl_context", "_writer"],
    aiokafka.conn: ["AIOKafkaConnection"],
    aiokafka.client: ["MetadataRequest"],
    aiokafka.producer.sender: ["BACKOFF_OVERRIDE"],
}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def foreign_private_names(path):
    """The private attributes that a file uses without setting them up itself."""
    used, own = set(), {"_replace", "_asdict", "_fields", "_exit"}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            is_own = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
            (own if is_own else used).add(node.attr)
        elif isinstance(node, ast.ClassDef) and not (path in HOOK_FILES and node.bases):
            own |= {getattr(member, "name", "") for member in node.body}
        elif isinstance(node, ast.ClassDef):
            used |= {member.name for member in node.body if is_private(getattr(member, "name", ""))}
    return used - own


@pytest.mark.parametrize(("owner", "name"), [(owner, name) for owner, names in HOOKS.items() for name in names])
def test_each_hook_still_exists_and_the_library_still_uses_it(owner, name):
    parts = [part for part in getattr(owner, "__mro__", [owner]) if part.__name__ not in ("object", "Generic")]
    source = "".join(inspect.getsource(inspect.getmodule(part)) for part in parts)
    assert hasattr(owner, name) or re.search(rf"self\.{name}\b[^=\n]* = ", source)
    assert len(re.findall(rf"\b{name}\b", source)) > 1


@pytest.mark.parametrize("ours", [faust_hooks.App, faust_hooks._Thread, faust_hooks._Consumer, aiokafka_hooks._Records])
def test_each_override_takes_the_arguments_of_the_method_that_it_replaces(ours):
    (theirs,) = ours.__bases__
    names = [name for name in HOOKS[theirs] if name in vars(ours)]
    assert names
    for name in names:
        a, b = getattr(ours, name), getattr(theirs, name)
        assert list(inspect.signature(a).parameters) == list(inspect.signature(b).parameters)
        assert asyncio.iscoroutinefunction(a) == asyncio.iscoroutinefunction(b)


def test_every_private_name_in_the_hook_modules_is_checked_here():
    listed = {name for names in HOOKS.values() for name in names if is_private(name)}
    assert set().union(*map(foreign_private_names, HOOK_FILES)) <= listed


def test_no_other_module_reaches_into_faust_or_aiokafka():
    files = [path for folder in ("api", "cli", "replay", "stream") for path in (ROOT / folder).rglob("*.py")]
    users = {path for path in files if re.search(r"^(from|import) (faust|aiokafka)", path.read_text(), re.MULTILINE)}
    assert {path for path in users if foreign_private_names(path)} == set(HOOK_FILES)
