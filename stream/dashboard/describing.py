"""Turns what is held of a vehicle into the API's types."""

from msgspec import structs

from boundfor.stream.dashboard import answers
from boundfor.stream.dashboard.headings import heading_of
from boundfor.stream.dashboard.shown import DECIMALS, Ending
from boundfor.stream.dashboard.tracked import Tracked
from boundfor.stream.dashboard.trips import Trips

LIKELY = 0.5  # a vehicle is said to be bound for a site only if that is more likely than not


def in_brief(vehicle: Tracked, zone: str | None, now: float) -> answers.Vehicle:
    position = vehicle.position
    return answers.Vehicle(
        vehicle_id=vehicle.vehicle_id,
        state=vehicle.state(now),
        age_s=round(vehicle.age_s(now)),
        lat=position.lat if position else None,
        lon=position.lon if position else None,
        arrives_in_s=vehicle.left_s(vehicle.eta_s, now),
        site=_site_of(vehicle),
        zone=zone,
        late=vehicle.is_late(now),
        prediction=vehicle.trip.prediction if vehicle.trip else None,
    )


def in_detail(
    vehicle: Tracked, zone: str | None, trips: Trips, feed: answers.FeedState, now: float
) -> answers.VehicleDetail:
    trip = vehicle.trip
    reject = vehicle.reject
    return answers.VehicleDetail(
        **structs.asdict(in_brief(vehicle, zone, now)),
        feed=feed,
        trip_id=trip.key.trip_id if trip else None,
        last_trip_id=vehicle.last_trip.key.trip_id if vehicle.last_trip else None,
        steps=trip.all_steps() if trip else [],
        ending=_ended(trip.ending) if trip and trip.ending else None,
        stops=vehicle.round.stops_behind() + vehicle.round.stops_ahead(vehicle.now_ts(now)),
        arrival=vehicle.arrival,
        reject=answers.Rejected(round(now - reject.at), reject.reason, heading_of(reject.reason)) if reject else None,
        mode=trips.modes.get(trip.key) if trip else None,
        next_cell=trips.cells.get(trip.key) if trip else None,
    )


def as_coming(
    vehicle: Tracked, eta_s: int | None, probability: float | None, now: float, stop: answers.Stop | None = None
) -> answers.Coming:
    assert vehicle.position
    return answers.Coming(
        vehicle_id=vehicle.vehicle_id,
        state=vehicle.state(now),
        age_s=round(vehicle.age_s(now)),
        lat=vehicle.position.lat,
        lon=vehicle.position.lon,
        arrives_in_s=vehicle.left_s(eta_s, now),
        eta_s=eta_s,
        probability=probability,
        late=stop.status == "late" if stop else vehicle.is_late(now),
        stop=stop,
    )


def end_of(vehicle: Tracked) -> tuple[float, float]:
    """The (lat, lon) where its trip ended, or else where it is bound for. NaN if it has no position."""
    if vehicle.trip and vehicle.trip.ending:
        return vehicle.trip.ending.place
    if vehicle.round.ahead:
        return vehicle.round.ahead[0].lat, vehicle.round.ahead[0].lon
    prediction = vehicle.prediction
    place = prediction.destination if prediction and prediction.destination else vehicle.position
    return (place.lat, place.lon) if place else (float("nan"), float("nan"))


def _site_of(vehicle: Tracked) -> str | None:
    """The site where it is or its trip ended, or else the one that it is likely bound for."""
    if vehicle.trip and vehicle.trip.ending:
        return vehicle.trip.ending.site
    arrival = vehicle.arrival
    if arrival:
        return arrival.site
    if vehicle.round.ahead:
        return vehicle.round.ahead[0].site
    prediction = vehicle.prediction
    if not prediction or not prediction.sites:
        return None
    likeliest = prediction.sites[0]
    return likeliest.name if likeliest.probability > LIKELY else None


def _ended(ending: Ending) -> answers.Ended:
    track = ending.track.astype(float).round(DECIMALS).tolist()
    return answers.Ended(ending.reason, ending.end_ts - ending.start_ts, track, ending.errors)
