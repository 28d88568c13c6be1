// A stop as a row: in a vehicle's plan, or in the fleet's list of those that are late.

import { STATES } from "./fleet.js";
import { link } from "./rows.js";
import { duration, element, flag, position } from "./text.js";
import { between, clock } from "./times.js";

const TONES = { reached: "truth", skipped: "unknown", late: "bad", at_risk: "soon", on_time: "guess", expected: "guess" };

export const toneOfStop = ({ status }) => TONES[status];
export const isAhead = ({ status }) => status !== "reached" && status !== "skipped";

/** Whether the times of a vehicle's stops can be relied on in this state. */
export const keepsToTime = (state) => ["live", "arrived", "between_trips"].includes(state);

/** A vehicle's next stop, if it has one. */
export const nextStop = (detail) => detail.stops?.find(isAhead);

export function nameOfStop({ id, site, lat, lon }) {
  if (!site) return [id ?? position(lat, lon)];
  const name = link("site", site, "where", site);
  return id ? [name, " ", element("span", "id", `(${id})`)] : [name];
}

/** Nothing, unless the stop is late or at risk. */
export function flagOfStop({ status, late_s }) {
  if (status === "at_risk") return flag("at risk", "risk");
  return late_s > 0 ? flag(`${duration(late_s)} late`) : "";
}

/** `number` is its place in the round. */
export function stopRow(stop, number) {
  const name = element("span", "name", ...nameOfStop(stop));
  const made = element("div", `row stop ${toneOfStop(stop)}`, element("span", "pin", String(number)), name, timeOf(stop), terms(stop));
  made.dataset.key = number;
  return made;
}

export function troubleRow({ vehicle_id, state, stop }) {
  const name = element("span", "name key", link("vehicle", vehicle_id, "who", vehicle_id), " ", ...nameOfStop(stop));
  const doubts = keepsToTime(state) ? [] : [STATES[state].words];
  const made = element("div", `row trouble ${toneOfStop(stop)}`, name, timeOf(stop), terms(stop, ...doubts));
  made.dataset.key = `${vehicle_id} ${stop.id ?? stop.site}`;
  return made;
}

function timeOf({ status, arrives_ts }) {
  return element("span", "time", status === "skipped" ? "skipped" : clock(arrives_ts));
}

/** The line under a stop's name: its interval, its due time and how it stands to that. */
export function terms(stop, ...more) {
  const besideTs = stop.arrives_ts ?? undefined;
  const words = [];
  if (stop.status === "reached") words.push("reached");
  if (stop.arrives_80_ts) words.push(between(stop.arrives_80_ts, besideTs));
  if (stop.due_ts !== null) words.push(`due ${clock(stop.due_ts, besideTs)}`);
  return element("span", "terms", [...words, ...more].join(", "), " ", flagOfStop(stop));
}
