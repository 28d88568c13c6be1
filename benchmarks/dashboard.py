"""How far behind the page is with over 10,000 open trips, and how soon it and the API answer.

It wants a quiet machine: python -m benchmarks.dashboard
"""

import os
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import psutil

from benchmarks.rig import broker, fleet
from boundfor.stream.local.processes import free_port
from boundfor.tracks.ping import encode_ping
from tests.deployment import wait_for
from tests.feeds import drive
from tests.stream.dashboard.browser import chromium, dashboard, new_page

VEHICLES = 11_000  # some are always between trips
RATES = (750, 5000)  # pings a second; the first is a ping from each vehicle every 15 s
SECONDS = 20
PROBE_S = 0.37

# Notes when each position of the probe has been painted, how long frames take, and how long a choice takes to show.
WATCH = """async () => {
  const { fleet } = await import("/page/fleet.js");
  const probe = fleet.get("probe");
  const detail = document.getElementById("detail");
  let [before, lat, pressed] = [Date.now(), probe.lat, 0];
  window.seen = { painted: [], frames: [], choices: [] };
  addEventListener("keydown", ({ key, timeStamp }) => key === "Enter" && (pressed = timeStamp));
  (function watch() {
    const now = Date.now();
    seen.painted.push([lat, now]);
    seen.frames.push(now - before);
    if (pressed && detail.firstChild) [pressed] = [0, seen.choices.push(performance.now() - pressed)];
    [before, lat] = [now, probe.lat];
    requestAnimationFrame(watch);
  })();
}"""


def send(site, records, probes, rate):
    """On a fixed schedule. Returns the latitude of each probe and when it was due."""
    producer, topic, due_at, sent, start = site.producer(), site.topic("pings"), [], 0, time.time()
    while (elapsed := time.time() - start) < SECONDS:
        due = int(elapsed * rate)
        for key, value in records[sent:due]:
            producer.produce(topic, value, key)
        sent = due
        while len(due_at) * PROBE_S <= elapsed:
            producer.produce(topic, encode_ping(ping := next(probes)), b"probe")
            due_at.append((ping.lat, start + len(due_at) * PROBE_S))
        time.sleep(0.02)
    producer.flush()
    return due_at


def listen(consumer, sending):
    """When each of the probe's predictions could be read from Kafka: the part of the delay that is not the page's."""
    heard = []
    while not sending.done() or len(heard) < len(sending.result()):
        heard += [time.time() for record in consumer.consume(1000, 0.05) if record.key() == b"probe"]
    consumer.close()
    return heard


def use(page, sending):
    """Looks at the whole fleet, chooses a vehicle, and so on, until the pings have been sent."""
    while not sending.done():
        page.wait_for_timeout(2000)
        page.fill("#search", "probe")
        page.press("#search", "Enter")
        page.wait_for_timeout(2000)
        page.fill("#search", "")
        page.click("#show-all")


def ask(address, sending):
    """How long the API takes over one vehicle, on a new connection each time, in ms."""
    took = []
    while not sending.done():
        started = time.perf_counter()
        with urllib.request.urlopen(f"{address}api/vehicles/probe") as response:
            response.read()
        took.append(1000 * (time.perf_counter() - started))
        time.sleep(0.2)
    return took


def page_cpu_s(devtools):
    return next(m["value"] for m in devtools.send("Performance.getMetrics")["metrics"] if m["name"] == "ThreadTime")


def measure(site, page, process, records, probes, rate):
    page.evaluate("() => Object.values(seen).forEach((list) => (list.length = 0))")
    consumer, unplaced = site.consumer("predictions", from_end=True)
    while unplaced:
        unplaced -= {end.partition() for end in consumer.consume(10, 0.1)}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    started, cpu_s, _ = time.monotonic(), page_cpu_s(devtools), process.cpu_percent()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, site, records, probes, rate)
        hearing = pool.submit(listen, consumer, sending)
        asking = pool.submit(ask, page.url.partition("#")[0], sending)
        use(page, sending)
    cpu, page_cpu = process.cpu_percent(), 100 * (page_cpu_s(devtools) - cpu_s) / (time.monotonic() - started)
    page.wait_for_function("(lat) => seen.painted.at(-1)[0] > lat - 1e-6", arg=sending.result()[-1][0], polling=500)
    seen = page.evaluate("seen")
    lats, times = np.array(seen["painted"]).T
    behind = [times[lats.searchsorted(lat - 1e-6)] / 1000 - due for lat, due in sending.result()]
    to_kafka = np.subtract(hearing.result(), [due for _, due in sending.result()])
    print(
        f"{rate:,} pings a second, {page.inner_text('#open-trips')} open trips\n"
        f"  from ping to paint   median {np.median(behind):.2f} s, worst {max(behind):.2f} s, of {len(behind)}\n"
        f"  from ping to Kafka   median {np.median(to_kafka):.2f} s, worst {max(to_kafka):.2f} s\n"
        f"  between frames       p99 {np.percentile(seen['frames'], 99):.0f} ms, worst {max(seen['frames'])} ms\n"
        f"  to show a choice     median {np.median(seen['choices']):.0f} ms, worst {max(seen['choices']):.0f} ms\n"
        f"  one vehicle, by API  median {np.median(asking.result()):.1f} ms, worst {max(asking.result()):.0f} ms\n"
        f"  the page's thread    {page_cpu:.0f} % of a core\n"
        f"  the server           {cpu:.0f} % of a core, {process.memory_info().rss >> 20} MiB",
        flush=True,
    )


def main():
    done, first = 2 * VEHICLES, drive(1, vehicle="probe")[0]
    records = fleet(VEHICLES, done + SECONDS * sum(RATES), settled=False)
    probes = (first._replace(ts_ms=first.ts_ms + 15_000 * n, lat=first.lat + 0.0002 * n) for n in count())
    with broker() as deploy, deploy() as site, chromium() as browser, new_page(browser) as page:
        print(f"Load before starting: {os.getloadavg()[0]:.1f}")
        site.produce([*records[:done], (b"probe", encode_ping(next(probes)))])
        site.start()
        site.wait_for_pings(done + 1)
        port, started = free_port(), time.monotonic()
        process = psutil.Process(site.enter_context(dashboard(site.env, port)).pid)
        page.goto(f"http://127.0.0.1:{port}")
        wait_for(lambda: page.inner_text("#state") == "Live", "the page")
        print(f"From the command to the fleet on the page: {time.monotonic() - started:.1f} s")
        page.evaluate(WATCH)
        for rate in RATES:
            measure(site, page, process, records[done : done + SECONDS * rate], probes, rate)
            done += SECONDS * rate


if __name__ == "__main__":
    main()
