"""Asks a frozen bundle about its frozen inputs. `freeze.py` did so under the release, and the tests do so today."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

import boundfor
from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.following import FixRequests
from boundfor.models.forecast.answers import answers_of
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import as_words, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.serving import Past, Requests, TripStart
from boundfor.tracks.fix import pack
from boundfor.tracks.transit.riders import Riders
from boundfor.tracks.trip import Trip

FOLDER = Path(__file__).parent
# The inputs of each bundle. NAME.csv is asked about, and NAME-earlier.csv came before it.
INPUTS = {"destination": "cabs", "next-cell": "cabs", "mode": "travellers", "memory": "cabs", "exit-station": "taps"}
ANSWERS_A_TRIP = 3
PLACE_FIELDS = ("destination", "radius_90_m", "region", "region_probability", "candidates", "candidate_probabilities")
TIME_FIELDS = ("completion", "eta_s", "eta_80_s")


def own_answers(name, path):
    """What the model itself says of clean input, with no cleaning, cutting or mixing."""
    asked, earlier = files_of(name)
    if name == "memory":
        return _ask_memory(path, _trips(asked), _trips(earlier))
    model = load_model(open_bundle(path))
    if name == "destination":
        return _ask_predictor(model, _trips(asked))
    if name == "exit-station":
        return _ask_of_taps(model, _rows(asked), _rows(earlier))
    return _ask_follower(model, _trips(asked), _trips(earlier))


def served_answers(name, path):
    """The last message of each trip, or that of each tap-in, as `predict` gives it."""
    asked, earlier = files_of(name)
    messages = boundfor.predict(asked, models=[path], history=earlier).to_pylist()
    kept = ("model", "trip_id", "rider_id", "destination", "eta_s", "mode", "candidates")
    return [{field: message[field] for field in kept if field in message} for message in messages]


def files_of(name):
    return FOLDER / f"{INPUTS[name]}.csv", FOLDER / f"{INPUTS[name]}-earlier.csv"


def _ask_predictor(predictor, trips):
    requests = Requests()
    for slot, trip in enumerate(trips):
        requests.starts[len(requests.slots)] = TripStart(trip.vehicle_id, int(trip.ts_ms[0]), trip.meta)
        for ticks in np.array_split(trip.ticks(predictor.cadence_s), ANSWERS_A_TRIP):
            requests.slots.append(slot)
            requests.tick_counts.append(len(ticks))
            requests.lat += ticks[:, 0].tolist()
            requests.lon += ticks[:, 1].tolist()
    forecast = predictor.predict(requests)
    answers = answers_of(forecast, predictor.atlas)
    return {field: answers[field].tolist() for field in (*PLACE_FIELDS, *TIME_FIELDS)} | {
        "covered": forecast.covered.tolist()
    }


def _ask_follower(follower, trips, earlier):
    requests = FixRequests()
    for slot, trip in enumerate(trips):
        past = None
        if getattr(follower, "recalls", False):
            past = Past(as_words(_records_of(trip.vehicle_id, earlier)))
        requests.starts[len(requests.slots)] = TripStart(trip.vehicle_id, int(trip.ts_ms[0]), trip.meta, past)
        fixes = pack(trip.ts_ms, trip.lat, trip.lon)
        for numbers in np.array_split(range(len(fixes)), ANSWERS_A_TRIP):
            requests.slots.append(slot)
            requests.fixes.append(b"".join(fixes[number] for number in numbers))
    return follower.answer(requests)


def _ask_memory(path, trips, earlier):
    """Each trip is asked about half way, at its last fix, and half way having been told to go to its last fix."""
    shared = SharedMemory()
    for trip in earlier:
        shared.add(remember(trip))
    predictor = MemoryPredictor(shared, path=path)
    for trip in trips:
        own = OwnMemory(trip.vehicle_id, _records_of(trip.vehicle_id, earlier))
        fixes = bytearray().join(pack(trip.ts_ms, trip.lat, trip.lon))
        count = len(trip.ts_ms)
        predictor.ask(own, fixes, 0, count // 2)
        predictor.ask(own, fixes, 0, count)
        predictor.ask(own, fixes, 0, count // 2, told=(trip.lat[-1], trip.lon[-1]))
    answers = predictor.answers()
    return {field: answers[field].tolist() for field in (*PLACE_FIELDS, *TIME_FIELDS)}


def _ask_of_taps(predictor, taps, earlier):
    riders = Riders(history_days=180)

    def add(tap):
        ts = int(tap["ts"])
        return riders.add(tap["rider_id"], ts, riders.stations.code(tap["station"]), tap["direction"] == "in", ts, ts)

    for tap in earlier:
        add(tap)
    tap_ins = [add(tap) for tap in taps]
    return [answer._asdict() for answer in predictor.predict(tap_ins, riders.stations)]


def _records_of(vehicle_id, trips):
    return [remember(trip) for trip in trips if trip.vehicle_id == vehicle_id]


def _trips(path):
    pings_of = defaultdict(list)
    for ping in _rows(path):
        pings_of[ping["vehicle_id"], ping["trip_id"], ping["meta.caller"]].append(ping)
    trips = []
    for (vehicle_id, trip_id, caller), pings in pings_of.items():
        ts, lat, lon = np.array([[ping["ts"], ping["lat"], ping["lon"]] for ping in pings], float).T
        meta = {"caller": caller} if caller else {}
        trips.append(Trip(vehicle_id, trip_id, (1000 * ts).astype(np.int64), lat, lon, meta))
    return trips


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
