"""The obvious way: a Record, a Table, `topic.send`, and the model over the whole prefix on every ping."""

import os

import faust

from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.models.forecast.answers import answers_of
from boundfor.models.serving import Requests, TripStart

predictor = load_predictor(SHIPPED)
app = faust.App(
    os.environ["BOUNDFOR_APP_ID"],
    broker=f"kafka://{os.environ['BOUNDFOR_BROKERS']}",
    datadir=os.environ["PEER_DIR"],
    topic_partitions=4,
    web_enabled=False,
)


class Ping(faust.Record):
    vehicle_id: str
    trip_id: str
    ts: float
    lat: float
    lon: float
    end: bool = False


pings = app.topic(os.environ["BOUNDFOR_PINGS_TOPIC"], value_type=Ping)
predictions = app.topic(os.environ["BOUNDFOR_PREDICTIONS_TOPIC"])
trips = app.Table("trips", default=list)


@app.agent(pings)
async def predict(stream):
    async for ping in stream:
        trips[ping.trip_id] = fixes = [*trips[ping.trip_id], [ping.ts, ping.lat, ping.lon]]
        times, lat, lon = map(list, zip(*fixes, strict=True))
        start = TripStart(ping.vehicle_id, round(times[0] * 1000), {})
        forecast = predictor.predict(Requests([0], [len(fixes)], lat, lon, {0: start}))
        (answer,) = answers_of(forecast, predictor.atlas)
        message = {name: answer[name].tolist() for name in answer.dtype.names}
        await predictions.send(key=ping.vehicle_id, value=message | {"trip_id": ping.trip_id, "ts": ping.ts})
        if ping.end:
            del trips[ping.trip_id]


if __name__ == "__main__":
    app.main()
