// The panel of the chosen vehicle, site or zone.

import { eventRow } from "./events.js";
import { section } from "./parts.js";
import { sitePanel, zonePanel } from "./place_panel.js";
import { rows, show } from "./rows.js";
import { trouble } from "./status.js";
import { byId, element, note } from "./text.js";
import { lastTripPanel, vehiclePanel } from "./vehicle_panel.js";
import { titled } from "./zones.js";

const UNKNOWN = {
  vehicle: "No vehicle with this id has been heard of lately. One that is parked shows here once it sets off or is given a stop.",
  site: "No site has this name.",
  zone: "No zone has this name.",
  last: "No trip of this vehicle has ended lately.",
};

export const titleOf = ({ kind, name }) => (kind === "zone" ? titled(name) : name);

export function showDetail(chosen) {
  const cause = trouble();
  byId("title").textContent = titleOf(chosen);
  show(byId("detail"), ...(cause ? [element("p", "warning", cause)] : []), ...parts(chosen, Boolean(cause)));
}

/** While nothing new can reach the page, no answer may pass for live. */
function parts({ kind, trip, answer, answeredAt, events }, isCutOff) {
  if (!answer) return answer === null ? [note(UNKNOWN[trip ?? kind])] : [];
  const waited = (performance.now() - answeredAt) / 1000;
  const older = (each) => ({ ...each, age_s: each.age_s + waited });
  const aged = (vehicle) => ({ ...older(vehicle), state: isCutOff && vehicle.state === "live" ? "stale" : vehicle.state });
  const happened = events?.length ? [section("events", "Events", rows(events.map(older).map(eventRow)))] : [];
  if (trip) return lastTripPanel(aged(answer));
  if (kind === "vehicle") return [...vehiclePanel(aged(answer)), ...happened];
  const panel = kind === "site" ? sitePanel : zonePanel;
  return [...panel(answer, answer.vehicles.map(aged)), ...happened];
}
