// The state of the connection, and the figures that sum up the fleet.

import { chart } from "./chart.js";
import { ago, amount, byId, count, element, note } from "./text.js";
import { clock } from "./times.js";

const STATES = {
  loading: ["later", "Loading", "Reading the last few minutes of the fleet."],
  offline: ["bad", "Dashboard is down", "It is not answering. This page reconnects by itself."],
  no_kafka: ["bad", "Kafka is down", "Trying again."],
  no_worker: ["soon", "No worker", "Start one with `boundfor worker`. If one is running, check that `--app-id` matches."],
  empty: ["next", "Waiting for trips", "Send pings, or try `boundfor replay --simulate 100`."],
  live: ["next", "Live", ""],
};

const CAUSES = {
  offline: "The dashboard is down, so nothing new is known.",
  no_kafka: "The dashboard cannot read Kafka, so nothing new is known.",
  no_worker: "The workers are not reporting, so nothing new is known.",
};

let shown = "";

/** Why nothing new can reach the page, if so. */
export const trouble = () => CAUSES[document.body.dataset.state];

export function showState(state, fault) {
  const [tone, title, advice] = STATES[state];
  const text = fault ? `${fault[0].toUpperCase()}${fault.slice(1)}. ${advice}` : advice;
  if (shown === title + text) return; // or a screen reader would say it again
  shown = title + text;
  document.body.dataset.state = state;
  Object.assign(byId("state"), { className: `key ${tone}`, textContent: title });
  const parts = text.split("`").map((part, n) => (n % 2 ? element("code", "", part) : part));
  byId("notice").replaceChildren(element("h2", "", title), element("p", "", ...parts));
  byId("notice").hidden = !text;
}

export function showSummary({ workers, open_trips, replay_ts, scores, unreadable }) {
  byId("replay").textContent = replay_ts === null ? "" : `Replaying ${clock(replay_ts)}`;
  document.body.classList.toggle("stale", Boolean(workers?.stale));
  byId("stale").textContent = workers?.stale ? `Stale: from ${ago(workers.age_s)}` : "Stale";
  byId("open-trips").textContent = count(open_trips);
  byId("rate").textContent = amount(workers?.pings_per_s);
  byId("lag").textContent = count(workers?.lag);
  byId("rejects").textContent = count(workers && Object.values(workers.rejects).reduce((sum, number) => sum + number, 0));
  byId("unreadable").textContent = unreadable ? `The dashboard skipped ${count(unreadable)} unreadable records in the output topics.` : "";
  const over = scores.trips === 1 ? "Of the one trip that has ended" : `Mean of the last ${count(scores.trips)} trips to end`;
  byId("scores").replaceChildren(
    ...(scores.trips ? [note(over), ...chart(scores.errors)] : [note("It appears when a predicted trip ends.")]),
  );
}
