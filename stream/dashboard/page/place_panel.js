// Who is coming to a site or a zone.

import { wordsOf } from "./fleet.js";
import { section } from "./parts.js";
import { link, rows } from "./rows.js";
import { flagOfStop } from "./stops.js";
import { amount, clock, count, element, flag, note, percent, position } from "./text.js";
import { MINUTES, expectedOf, minutesAhead } from "./zones.js";

const LEAST_REST = 0.05; // of one arrival, to be worth a sentence

export function sitePanel({ site, total }, vehicles) {
  const parts = [rows(vehicles.map(comingRow))];
  if (total > vehicles.length) parts.push(note(`${count(total - vehicles.length)} more will come later.`));
  if (!total) parts.push(note("No vehicle is known to be on its way."));
  const list = section("bound", total ? `${count(total)} may be bound here, soonest first` : "Bound here", ...parts);
  return site.lat == null ? [list] : [note(`Site at ${position(site.lat, site.lon)}`), list];
}

export function zonePanel({ zone }, vehicles) {
  const expected = expectedOf(zone);
  const listed = vehicles.reduce((sum, { probability }) => sum + probability, 0);
  const rest = expected - listed;
  let account = `Their chances add up to ${amount(listed)}.`;
  if (!vehicles.length) account = rest < LEAST_REST ? "No vehicle is expected." : "";
  if (rest >= LEAST_REST) account += ` ${amount(rest)} is from vehicles that are less likely, or have just arrived.`;
  return [
    element("div", "horizons", ...MINUTES.map((minutes, index) => horizonButton(minutes, zone.expected[index]))),
    section("bound", `${amount(expected)} expected in ${minutesAhead()} min, likeliest first`, element("p", "account", account), rows(vehicles.map(comingRow))),
  ];
}

function horizonButton(minutes, expected) {
  const button = element("button", "", element("b", "", amount(expected)), `in ${minutes} min`);
  button.value = minutes;
  button.ariaPressed = minutes === minutesAhead();
  return button;
}

function comingRow({ vehicle_id, state, age_s, arrives_in_s, probability, late, stop }) {
  const lateness = late ? flag("late") : "";
  const name = element("span", "name key", vehicle_id, stop ? flagOfStop(stop) : lateness);
  const chance = element("span", "chance", stop ? "in its plan" : `${percent(probability)} likely`);
  const { tone, text } = wordsOf(state, age_s, arrives_in_s);
  const isTimed = stop && ["live", "arrived", "between_trips"].includes(state);
  return link("vehicle", vehicle_id, `row coming ${tone}`, name, chance, element("span", "", isTimed ? clock(stop.arrives_ts) : text));
}
