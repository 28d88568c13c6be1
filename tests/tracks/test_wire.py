import json
import math

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.wire import FIELDS, Wire

GOOD = {"vehicle_id": "007", "ts": 1372636858, "lat": 41.141412, "lon": -8.618643}
PING = Ping("007", 1372636858000, 41.141412, -8.618643)
TRACCAR = {
    "position": {
        "deviceId": 4,
        "fixTime": "2013-07-01T00:00:58.000+00:00",
        "valid": True,
        "latitude": 41.141412,
        "longitude": -8.618643,
        "attributes": {"ignition": True},
    },
    "device": {"id": 4, "uniqueId": "007"},
}


def decode(message, key=None, **options):
    return Wire(**options).decode(orjson.dumps(message), key)


def reason(message, **options):
    with pytest.raises(UnusableError) as caught:
        Wire(**options).decode(message if isinstance(message, bytes) else orjson.dumps(message))
    return caught.value.reason


@pytest.mark.parametrize(
    "ts",
    [
        *(1372636858.0, 1372636858000, 1372636858000000, 1372636858000000000, "1372636858", " 1372636858000 "),
        *("2013-07-01T00:00:58Z", "2013-07-01 08:00:58+08:00", "2013-07-01T01:00:58.000+0100", "20130701T000058z"),
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(ts):
    assert decode(GOOD | {"ts": ts}) == PING


def test_numbers_may_be_strings_and_ids_numbers():
    message = {"vehicle_id": 7, "trip_id": 1372636858620000589, "lat": "41.141412", "lon": "-8.618643", "end": "False"}
    assert decode(GOOD | message) == PING._replace(vehicle_id="7", trip_id="1372636858620000589")


def test_meta_keeps_what_is_categorical():
    meta = {"stand": 15.0, "call": "B", "none": None, "empty": "", "nested": {}, "pet": True}
    assert decode(GOOD | {"meta": meta}).meta == {"stand": "15", "call": "B", "pet": "true"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"", "empty"),
        (b"hello", "not_json"),
        (b'{"lat":NaN}', "not_json"),
        (b"[1,2]", "not_an_object"),
        (GOOD | {"pad": "x" * 70_000}, "too_large"),
        (GOOD | {"vehicle_id": "x" * 257}, "vehicle_id_too_long"),
        (GOOD | {"vehicle_id": None}, "missing_vehicle_id"),
        (GOOD | {"trip_id": 1e30}, "bad_trip_id"),
        (GOOD | {"lat": True}, "bad_lat"),
        (GOOD | {"ts": "2013-07-01T00:00:58"}, "ts_without_zone"),
        (GOOD | {"ts": "inf"}, "bad_ts"),
        (GOOD | {"end": "perhaps"}, "bad_end"),
        (TRACCAR | {"position": TRACCAR["position"] | {"valid": False}}, "no_fix"),
        ({"_type": "lwt", "tst": 1372636858}, "not_a_location"),
    ],
)
def test_a_reject_names_its_cause(message, expected):
    assert reason(message) == expected


def test_traccar_is_read_as_it_comes():
    assert decode(TRACCAR, b"4") == PING
    assert decode(TRACCAR, b"4", trip_when="ignition").engaged is True


def test_owntracks_names_its_vehicle_by_topic_or_else_by_key():
    message = {"_type": "location", "tst": 1372636858, "lat": 41.141412, "lon": -8.618643, "tid": "ph"}
    assert decode(message, b"007") == PING
    assert decode(message | {"topic": "owntracks/fleet/7"}, b"007").vehicle_id == "owntracks/fleet/7"


def test_other_shapes_are_mapped_by_name():
    message = {"unit": {"id": "007"}, "time": 1372636858, "geometry": {"coordinates": [-8.618643, 41.141412]}}
    fields = {"vehicle_id": "unit.id", "ts": "time", "lon": "geometry.coordinates.0", "lat": "geometry.coordinates.1"}
    assert decode(message, fields=fields) == PING
    with pytest.raises(BoundforError, match="latitude"):
        Wire({"latitude": "y"})


@pytest.mark.parametrize("own", [{"_type": "telemetry"}, {"position": {"fixTime": 5, "valid": "A"}}])
def test_a_mapped_message_is_not_taken_for_another_format(own):
    message = {"unit": "007", "ts": 1372636858, "lat": 41.141412, "lon": -8.618643}
    assert decode(message | own, fields={"vehicle_id": "unit"}) == PING


def test_a_mapping_can_add_to_a_known_format():
    assert decode(TRACCAR, fields={"vehicle_id": "device.uniqueId", "trip_id": "device.id"}).trip_id is not None
    assert reason({"_type": "lwt", "user": "a"}, fields={"vehicle_id": "user"}) == "not_a_location"


def test_accuracy_is_read_from_every_shape_and_never_rejects_a_ping():
    phone = {"_type": "location", "tst": 1372636858, "lat": 41.141412, "lon": -8.618643, "acc": 65}
    tracker = TRACCAR | {"position": TRACCAR["position"] | {"accuracy": 65.0, "deviceTime": "2013-07-01T00:01:00Z"}}
    assert decode(GOOD | {"accuracy": "65"}) == decode(phone, b"007") == PING._replace(accuracy=65)
    assert decode(tracker) == PING._replace(accuracy=65, device_ts_ms=1372636860000)
    for odd in (0, -1, "high", "inf", [1]):
        assert decode(GOOD | {"accuracy": odd, "device_ts": "soon"}) == PING


def test_a_flag_needs_no_position():
    invalid = TRACCAR | {"position": TRACCAR["position"] | {"valid": False}}
    for message in (invalid, {"vehicle_id": "007", "ts": 1372636858, "ignition": True}):
        ping = decode(message, trip_when="ignition")
        again = Wire(trip_when="on").decode(encode_ping(ping, "on"))
        assert (again.engaged, math.isnan(again.lat), again[:2]) == (True, True, PING[:2])
    assert reason({"vehicle_id": "007", "ts": 1372636858}) == "missing_lat"


def test_single_facts_are_mapped_into_meta():
    message = GOOD | {"meta": {"kind": "bus", "route": "old"}, "attrs": {"route": 7}}
    assert decode(message, fields={"meta.route": "attrs.route"}).meta == {"kind": "bus", "route": "7"}


def test_what_we_write_we_read():
    ping = Ping(
        vehicle_id='a"b',
        ts_ms=1372636858123,
        lat=41.1,
        lon=-8.6,
        trip_id="t",
        end=True,
        meta={"call": "B"},
        run="run",
        engaged=False,
        accuracy=12.5,
        device_ts_ms=1372636859000,
    )
    assert Wire(trip_when="meter").decode(encode_ping(ping, "meter")) == ping


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@given(
    st.sampled_from([GOOD, TRACCAR]), st.dictionaries(st.sampled_from([*Ping._fields, "ts", "device", "_type"]), JSON)
)
def test_any_value_in_any_field_is_a_ping_or_a_reason(base, changes):
    try:
        ping = decode(base | changes, trip_when="engaged")
    except UnusableError as error:
        assert error.reason.isidentifier()
    else:
        assert [type(value) for value in ping[:4]] == [str, int, float, float]


ODD = [None, True, False, "", "7", "x" * 256, "é" * 257, 0, -1, 1, 1.0, 1e11, 1372636858.0005, 2**70, [], {}]
ODD += [{"a": "b", "c": ""}, {"a": 2**70, "b": True}, {"site": "Depot"}, {str(n): "x" for n in range(20)}]


@given(st.dictionaries(st.sampled_from([*FIELDS, "run", "speed", "_type"]), st.sampled_from(ODD), max_size=2))
@settings(max_examples=500)
def test_the_quick_way_to_read_a_plain_ping_agrees_with_the_general_one(changes):
    def outcome(read, value):
        try:
            return repr(read(value))
        except UnusableError as error:
            return error.reason

    value = json.dumps(GOOD | changes).encode()
    assert outcome(Wire().decode, value) == outcome(Wire().read, orjson.loads(value))
