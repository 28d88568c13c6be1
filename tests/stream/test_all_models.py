"""A worker with every model of the pings, on real Kafka."""

import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from boundfor.messages import message_types
from boundfor.stream.kafka.topics import Topics
from tests.bundles import small_bundles
from tests.deployment import wait_for
from tests.engine.pings.rig import keyed
from tests.feeds import drive
from tests.models.mode_fleets import journeys, write_geolife
from tests.traffic import compare, predicted, run, traffic

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"
TYPES = {kind.TOPIC: kind for kind in message_types()}
ANSWERS = ("predictions", "modes", "next_cells")


@pytest.fixture
def models():
    return [word for bundle in small_bundles() for word in ("--model", bundle)]


def closed(schema):
    """A published schema allows further fields. Here it must name every one."""
    if isinstance(schema, dict):
        strict = {"additionalProperties": False} if "properties" in schema else {}
        return strict | {name: closed(value) for name, value in schema.items()}
    return [closed(item) for item in schema] if isinstance(schema, list) else schema


def test_a_geolife_replay_gets_the_answers_of_predict_and_every_message_fits_its_schema(site, tmp_path, models):
    folder = write_geolife(tmp_path / "Data", journeys(["000"], each=2, centre=(41.15, -8.62)))
    site.start(*models)
    assert run("replay", folder, "--cadence", "1s", "--speed", "max", env=site.env).returncode == 0
    records = site.records("pings")
    site.wait_for_pings(len(records))
    for kind in ANSWERS:
        assert compare(site.values(kind), predicted(records, *models, "--topic", getattr(Topics, kind))) == {}
    assert {"walk", "bus"} <= {message["mode"] for message in site.messages("modes")}

    pings, more = site.messages("pings"), [*traffic(1000), *keyed(drive(3, at=(48.85, 2.35)))]
    site.produce(more)
    site.wait_for_pings(len(records) + len(more))
    for kind in ("pings", *ANSWERS, "trips", "rejects", "status", "inbound"):
        schema = json.loads((SCHEMAS / f"{getattr(Topics, kind)}.json").read_text())
        Draft202012Validator.check_schema(schema)
        validator = Draft202012Validator(closed(schema))
        for message in pings if kind == "pings" else wait_for(lambda kind=kind: site.messages(kind), kind):
            validator.validate(message)
            assert json.loads(msgspec.json.encode(msgspec.convert(message, TYPES[schema["title"]]))) == message


def test_predict_prints_the_models_own_topic(tmp_path):
    _, mode, cells = small_bundles()
    (path := tmp_path / "pings.jsonl").write_bytes(b"\n".join(value for _, value in keyed(drive(30, speed=15))))
    assert run("predict", path, "--model", mode).stdout.startswith("TRIP_ID,MODE,")
    assert json.loads(run("predict", path, "--model", cells, "--json").stdout)["cell"].startswith("ez3")
    assert "--topic takes gps.modes, " in run("predict", path, "--model", mode, "--topic", "gps.predictions").stderr
