"""Says which vehicles make up a zone's expected arrivals.

The worker sends only each zone's sum, from the whole of each forecast. A prediction has the outline of a forecast: its
likeliest places, a circle and an interval. So the sum is the worker's, and each trip's share of it is estimated here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.messages import Prediction
from boundfor.stream.dashboard.answers import HORIZONS_S, ZoneForecast
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.places import Places
from boundfor.stream.dashboard.tracked import Tracked
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

Floats = NDArray[np.float64]

_COUNTED_S = 300  # the worker expects nothing of a trip that has been silent for longer
_MAX_SAMPLED = 1000  # trips, to tell what share of a sum is outdated
_CANDIDATES = 5
_TIME_FLOOR_S = 30  # added to times before their logarithm is taken
_MIN_TIME_WIDTH = 0.02
_MAX_CHANCE = 0.999
_LOG_ODDS_RANGE = -30.0, 3.0  # by which estimates are shifted to meet a sum. What is still missing is from others.
_HALVINGS = 40

# What the candidates leave is spread round the destination, on a sunflower's pattern at even quantiles of the radius.
_SPOTS = 32
_GOLDEN_ANGLE = 2.4
_RANKS = np.arange(_SPOTS) + 0.5
_RADII = np.sqrt(((1 - _RANKS / _SPOTS) ** -0.5 - 1) / (0.1**-0.5 - 1))  # as shares of the 90 % radius
_EAST = _RADII * np.cos(_GOLDEN_ANGLE * _RANKS)
_NORTH = _RADII * np.sin(_GOLDEN_ANGLE * _RANKS)


class Chances:
    """Estimates where and when some trips will end. Each prediction must have a destination."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        figures = np.reshape([_figures(prediction) for prediction in predictions], (-1, 6 + 3 * _CANDIDATES))
        lat, lon, radius_m, eta_s, early_s, late_s = figures[:, :6].T[..., None]  # each [trips, 1]
        candidate_lat, candidate_lon, candidate_weight = figures[:, 6:].reshape(-1, _CANDIDATES, 3).transpose(2, 0, 1)
        radius = radius_m / METRES_PER_DEGREE
        spot_lon = (lon + radius * _EAST / np.cos(np.radians(lat)) + 180) % 360 - 180
        left_over = (1 - candidate_weight.sum(axis=1, keepdims=True)).clip(min=0)
        self._lat = np.hstack([candidate_lat, lat + radius * _NORTH])  # [trips, places]
        self._lon = np.hstack([candidate_lon, spot_lon])
        self._weight = np.hstack([candidate_weight, np.repeat(left_over / _SPOTS, _SPOTS, axis=1)])
        self._by_horizon = _ends_within(eta_s, early_s, late_s)

    def of_ending_in(self, shape: Any) -> Floats:
        """[trips, horizons]"""
        west, south, east, north = shape.bounds
        inside = (south <= self._lat) & (self._lat <= north) & (west <= self._lon) & (self._lon <= east)
        inside[inside] = shapely.intersects_xy(shape, self._lon[inside], self._lat[inside])
        return np.asarray((self._weight * inside).sum(axis=1, keepdims=True) * self._by_horizon)


class Inbound:
    """The zones' expected arrivals, and who they are expected of."""

    def __init__(self, feed: Feed, places: Places) -> None:
        self._feed = feed
        self._places = places
        self._zones: list[ZoneForecast] = []
        self._as_of: object = None  # the board's summary when `_zones` was made

    def zones(self) -> list[ZoneForecast]:
        """The workers' sums, less the share of replayed trips that are outdated."""
        board = self._feed.board
        if self._as_of is not board.summary:
            self._as_of = board.summary
            self._places.learn(board.zones)
            self._zones = self._without_outdated(board.zones, board.summary["at"])
        return self._zones

    def shares(self, zone: ZoneForecast, horizon_s: int, now: float) -> list[tuple[Tracked, float]]:
        """Each vehicle that the worker counts, with its chance of ending in the zone within the horizon."""
        fleet = self._feed.board.fleet
        counted = [
            (vehicle, prediction)
            for vehicle, prediction in fleet.under_way(now)
            if prediction.destination and _is_counted(vehicle, now)
        ]
        horizon = HORIZONS_S.index(horizon_s)
        estimates = Chances([prediction for _, prediction in counted]).of_ending_in(self._places.shape_of(zone.id))
        chances = _adding_up_to(zone.expected[horizon], estimates[:, horizon])
        return [(vehicle, chance) for (vehicle, _), chance in zip(counted, chances.tolist(), strict=True)]

    def _without_outdated(self, zones: list[ZoneForecast], now: float) -> list[ZoneForecast]:
        fleet = self._feed.board.fleet
        if not fleet.clocks:
            return zones
        counted = [
            (trip.prediction, fleet.is_outdated(trip, now, after_s=_COUNTED_S))
            for trip in fleet.trips.open.newest_first()
            if trip.prediction and trip.prediction.destination and now - trip.at <= _COUNTED_S
        ]
        sampled = counted[:: len(counted) // _MAX_SAMPLED + 1]
        is_current = np.array([not is_outdated for _, is_outdated in sampled])
        if is_current.all():
            return zones
        chances = Chances([prediction for prediction, _ in sampled])
        current = []
        for zone in zones:
            shape = self._places.shape_of(zone.id)
            estimates = chances.of_ending_in(shape) if any(zone.expected) else np.zeros((len(sampled), 1))
            estimates = estimates + 1e-9  # where nobody is estimated to go, every trip has the same share
            expected = np.multiply(zone.expected, estimates[is_current].sum(axis=0) / estimates.sum(axis=0))
            current.append(ZoneForecast(zone.id, zone.bounds, np.maximum.accumulate(expected).round(2).tolist()))
        return current


def _is_counted(vehicle: Tracked, now: float) -> bool:
    return vehicle.silence_s(now) <= _COUNTED_S and not (vehicle.clock and vehicle.clock.is_over(now))


def _figures(prediction: Prediction) -> list[float]:
    """Its circle, its times, and then each candidate's place and probability."""
    place = prediction.destination
    assert place
    eta_s = prediction.eta_s or 0
    figures: list[float] = [place.lat, place.lon, place.radius_90_m, eta_s, *(prediction.eta_80_s or (eta_s, eta_s))]
    for candidate in prediction.candidates:
        figures += candidate.lat, candidate.lon, candidate.probability
    return figures + [0, 0, 0] * (_CANDIDATES - len(prediction.candidates))


def _ends_within(eta_s: Floats, early_s: Floats, late_s: Floats) -> Floats:
    """The chance of ending by each horizon, for a log-logistic time with this median and 80 % interval."""
    width = np.log((late_s + _TIME_FLOOR_S) / (early_s + _TIME_FLOOR_S)) / (2 * np.log(9))
    spare = np.log(np.add(HORIZONS_S, _TIME_FLOOR_S) / (eta_s + _TIME_FLOOR_S))
    return np.asarray(0.5 + np.tanh(spare / width.clip(min=_MIN_TIME_WIDTH) / 2) / 2)


def _adding_up_to(total: float, estimates: Floats) -> Floats:
    """The estimates with all their odds multiplied by one factor, so that they add up to the total."""
    odds = estimates.clip(max=_MAX_CHANCE) / (1 - estimates.clip(max=_MAX_CHANCE))
    low, high = _LOG_ODDS_RANGE
    chances = estimates
    for _ in range(_HALVINGS):
        shift = (low + high) / 2
        chances = 1 - 1 / (1 + odds * np.exp(shift))
        if chances.sum() > total:
            high = shift
        else:
            low = shift
    return chances
