// A stop as a row: in a vehicle's plan, or in the fleet's list of those that are late.

import { STATES } from "./fleet.js";
import { link } from "./rows.js";
import { between, clock, duration, element, flag, position } from "./text.js";

const TONES = { reached: "truth", skipped: "unknown", late: "bad", at_risk: "soon", on_time: "guess", expected: "guess" };

export const toneOfStop = ({ status }) => TONES[status];
export const isAhead = ({ status }) => status !== "reached" && status !== "skipped";

/** A vehicle's next stop, if it has one. */
export const nextStop = (detail) => detail.stops?.find(isAhead);

export function nameOfStop({ id, site, lat, lon }) {
  if (site) return [link("site", site, "where", site), id ? ` (${id})` : ""];
  return [id ?? position(lat, lon)];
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
  const doubt = ["unknown", "bad"].includes(STATES[state]?.tone) ? `, ${STATES[state].words}` : "";
  const made = element("div", `row trouble ${toneOfStop(stop)}`, name, timeOf(stop), terms(stop, doubt));
  made.dataset.key = `${vehicle_id} ${stop.id ?? stop.site}`;
  return made;
}

function timeOf({ status, arrives_ts }) {
  if (status === "skipped") return element("span", "time", "skipped");
  return element("span", "time", status === "reached" ? `reached ${clock(arrives_ts)}` : clock(arrives_ts));
}

/** The line under a stop's name: its interval, its due time and how it stands to that. */
function terms(stop, more = "") {
  const interval = stop.arrives_80_ts && between(...stop.arrives_80_ts);
  const due = stop.due_ts != null && `due ${clock(stop.due_ts)}`;
  return element("span", "terms", `${[interval, due].filter(Boolean).join(", ")}${more} `, flagOfStop(stop));
}
