"""`memory import`, `memory export` and `retire`, on real Kafka."""

import stat
import time

import orjson
import pytest
from confluent_kafka.admin import NewPartitions

from boundfor.api.export_files import read_export
from boundfor.engine.memory.moving import count_trips
from boundfor.engine.stored.head import ITEM
from boundfor.engine.stored.imports_1 import TAG, Delivery
from boundfor.tracks.ping import encode_ping
from tests.deployment import Deployment, wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.engine.stored.fixtures import changelog_of_format_1, load, records_of
from tests.feeds import DAY_MS, commutes
from tests.stream.test_upgrade import create_topics
from tests.traffic import compare, run

START_MS = (time.time_ns() // 1_000_000 // DAY_MS - 20) * DAY_MS
PAST = commutes(5, vehicles=4, routes=1, start_ms=START_MS)
INTERNAL = ("rekeyed", "trips-changelog", "memory")


def command(site, *words):
    done = run(*words, env=site.env)
    assert done.returncode == 0, done.stderr
    return done.stderr


def refusal(site, *words):
    done = run(*words, env=site.env)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def write(path, pings):
    path.write_bytes(b"".join(encode_ping(ping) + b"\n" for ping in pings))
    return path


def remembered(site):
    pages = [key for key in site.compacted("trips-changelog") if key.startswith(ITEM)]
    return {key.split(b"-", 3)[3].decode() for key in pages}


def topics(site):
    return set(site.admin.list_topics(timeout=10).topics)


def test_the_documented_move_keeps_memory_brings_back_no_erased_vehicle_and_leaves_no_copy(site, kafka, tmp_path):
    old = site.start().ready()
    site.produce(keyed(PAST))
    site.wait_for_pings(len(PAST))
    saved = tmp_path / "fleet.memory"
    assert "saved 40 trips of 4 vehicles" in command(site, "memory", "export", "--out", saved)
    assert "has running workers, so nothing was deleted" in refusal(site, "retire", site.name)

    site.admin.create_partitions([NewPartitions(site.topic("pings"), 6)])[site.topic("pings")].result()
    assert old.stop() == 0
    command(site, "erase", "van-3")  # which no worker ever reads
    with Deployment(kafka, tmp_path) as new:
        new.env = site.env | {"BOUNDFOR_APP_ID": new.name}
        assert new.start("--from", "latest").ready().partitions() == 6
        assert "saved 30 trips of 3 vehicles" in command(site, "memory", "export", "--out", saved)
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        command(site, "erase", "van-2")  # which the new app reads before it has the vehicle
        said = command(new, "memory", "import", saved)
        assert "left out 1 of its vehicles" in said
        assert f"sent 20 trips of 2 vehicles to app {new.name}. Its running workers have learned" in said
        assert (remembered(new), len(new.compacted("memory"))) == ({"van-0", "van-1"}, 20)

        site.create("rekeyed-taps", config={"cleanup.policy": "compact"})  # by its policy, it is not the app's
        before = topics(site)
        command(new, "retire", site.name)
        wait_for(lambda: before - topics(site) == set(map(site.topic, INTERNAL)), "only the old app's own to go")
        assert site.name not in {group.group_id for group in site.admin.list_consumer_groups().result().valid}
        assert "there is no app" in refusal(new, "retire", site.name)

        later = keyed(commutes(1, vehicles=4, routes=1, start_ms=START_MS + 10 * DAY_MS)[:80])
        site.produce(later)
        wait_for(lambda: len(site.values("predictions")) == len(PAST) + len(later), "the new app to answer")
    answers = [value for value in site.values("predictions") if 1000 * orjson.loads(value)["ts"] > PAST[-1].ts_ms]
    kept = keyed(ping for ping in PAST if ping.vehicle_id in ("van-0", "van-1"))
    assert compare(answers, Rig().feed(kept + later).values("predictions")[len(kept) :]) == {}
    assert sum(b'"basis":"memory"' in value for value in answers) > len(answers) / 2


def test_an_import_waits_for_a_worker_yields_to_a_later_erasure_and_writes_nothing_else(site, tmp_path):
    site.create("pings", 1)
    assert "No worker of it is running" in command(site, "memory", "import", write(tmp_path / "past.jsonl", PAST))
    command(site, "erase", "van-0")
    saved = tmp_path / "fleet.memory"
    assert "saved 30 trips of 3 vehicles" in command(site, "memory", "export", "--out", saved)

    worker = site.start("--trip-when", "meter").ready()
    wait_for(lambda: site.status("erasures"), "the erasure")
    assert (remembered(site), len(site.compacted("memory"))) == ({"van-1", "van-2", "van-3"}, 30)

    fares = [ping._replace(trip_id=None, end=False, engaged=not ping.end) for ping in commutes(2, name="cab")]
    (tmp_path / "fares.jsonl").write_bytes(b"\n".join(encode_ping(ping, "meter") for ping in fares))
    said = command(site, "memory", "import", tmp_path / "fares.jsonl")
    assert "cutting trips as the workers do: trip_when=meter" in said
    assert "sent 4 trips of 1 vehicles" in said
    assert [site.values(kind) for kind in ("predictions", "events", "trips", "rejects")] == [[]] * 4
    assert [site.status(name) for name in ("pings", "trips", "open_trips")] == [0] * 3

    forged = Delivery(TAG, [item for item in read_export(saved).items if item.vehicle_id == "van-1"])
    command(site, "erase", "van-1")
    site.produce([(None, forged.encode()), (b"van-1", forged.encode())])
    site.wait_for_pings(2)
    assert (len(site.values("rejects")), remembered(site)) == (2, {"van-2", "van-3", "cab-0"})

    assert worker.stop() == 0
    site.start("--history-days", 0).ready()
    assert "kept none of it" in refusal(site, "memory", "import", tmp_path / "past.jsonl")


@pytest.mark.parametrize("release", [1, 2])
def test_state_of_an_earlier_release_is_exported_as_committed_even_from_a_widened_changelog(site, tmp_path, release):
    stored = load("trips")
    changelog = changelog_of_format_1("fleet").items() if release == 1 else records_of(stored["changelog"])
    shared = [] if release == 1 else [record for record in records_of(stored["memory"]) if record[1]]
    create_topics(site, 1)
    site.produce(changelog, "trips-changelog")
    site.produce(shared, "memory")
    site.admin.create_partitions([NewPartitions(site.topic("trips-changelog"), 2)])[
        site.topic("trips-changelog")
    ].result()
    producer = site.producer(**{"transactional.id": site.name})  # of a worker that was killed before its commit
    producer.init_transactions()
    producer.begin_transaction()
    for key, _ in changelog:
        producer.produce(site.topic("trips-changelog"), None, key, 0)
    producer.flush()
    command(site, "memory", "export", "--out", tmp_path / "old.memory")
    producer.abort_transaction()
    items = read_export(tmp_path / "old.memory").items
    assert count_trips(items) == sum(item.shared for item in items) == len(shared)
    assert release == 1 or shared


def test_a_slip_is_refused_in_one_line_and_harms_nothing(site, tmp_path):
    pings = write(tmp_path / "pings.jsonl", PAST[:3])
    site.create("memory", config={"cleanup.policy": "compact"})  # the user's own, by chance
    assert "there is no app" in refusal(site, "retire", site.name)
    assert "exists and is no export" in refusal(site, "memory", "export", "--out", pings)
    assert "check --app-id" in refusal(site, "memory", "export", "--out", tmp_path / "none.memory")
    assert "nothing to remember" in refusal(site, "memory", "import", pings)
    assert list(tmp_path.iterdir()) == [pings]
    site.create("riders-changelog", config={"cleanup.policy": "compact"})
    assert "--with-riders" in refusal(site, "retire", site.name)
    assert {name for name in topics(site) if site.name in name} == {
        site.topic("memory"),
        site.topic("riders-changelog"),
    }
    command(site, "retire", site.name, "--with-riders", "--trips-topic", site.topic("memory"))
    wait_for(lambda: {name for name in topics(site) if site.name in name} == {site.topic("memory")}, "the riders to go")
