// Who is coming to a site or a zone.

import { toneOfEta, wordsOf } from "./fleet.js";
import { section } from "./parts.js";
import { link, rows } from "./rows.js";
import { flagOfStop, keepsToTime, terms } from "./stops.js";
import { amount, count, duration, element, flag, note, percent, position } from "./text.js";
import { clock } from "./times.js";
import { MINUTES, expectedOf, minutesAhead } from "./zones.js";

const LEAST_REST = 0.05; // of one arrival, to be worth a sentence

export function sitePanel({ site, total }, vehicles) {
  const parts = [rows(vehicles.map(siteRow))];
  if (total > vehicles.length) parts.push(note(`${count(total - vehicles.length)} more will come later.`));
  if (!total) parts.push(note("No vehicle is known to be on its way."));
  const list = section("bound", total ? `${count(total)} may come, soonest first` : "Bound here", ...parts);
  return site.lat == null ? [list] : [note(`Site at ${position(site.lat, site.lon)}`), list];
}

export function zonePanel({ zone }, vehicles) {
  const expected = expectedOf(zone);
  const buttons = MINUTES.map((minutes, index) => horizonButton(minutes, zone.expected[index]));
  const title = `${amount(expected)} expected in ${minutesAhead()} min`;
  const account = element("p", "account", accountOf(expected, vehicles));
  return [element("div", "horizons", ...buttons), section("bound", title, account, rows(vehicles.map(chanceRow)))];
}

/** How the list makes up the zone's number. */
function accountOf(expected, vehicles) {
  const listed = vehicles.reduce((sum, { probability }) => sum + probability, 0);
  const rest = expected - listed;
  const others = "vehicles that are less likely, or have just arrived.";
  if (!vehicles.length) return rest < LEAST_REST ? "No vehicle is expected." : `It is all from ${others}`;
  if (rest < LEAST_REST) return "That is the sum of these chances of arriving by then.";
  return `These chances add up to ${amount(listed)}, and ${amount(rest)} is from ${others}`;
}

function horizonButton(minutes, expected) {
  const button = element("button", "", element("b", "", amount(expected)), `in ${minutes} min`);
  button.value = minutes;
  button.ariaPressed = minutes === minutesAhead();
  return button;
}

/** One that has the site in its plan has a time of day, and the others a chance and a countdown. */
function siteRow(vehicle) {
  const { vehicle_id, stop, state } = vehicle;
  if (!stop) return chanceRow(vehicle);
  const { tone, text } = timeLeftOf(vehicle);
  const name = element("span", "name key", vehicle_id);
  const time = element("span", "time", clock(stop.arrives_ts));
  const doubts = keepsToTime(state) ? [] : [text];
  return link("vehicle", vehicle_id, `row coming ${tone}`, name, time, terms(stop, ...doubts));
}

/** One that stands at an earlier stop has not arrived here: it is still to come. */
function timeLeftOf({ state, age_s, arrives_in_s, eta_s, stop }) {
  if (!stop || state === "live" || !keepsToTime(state)) return wordsOf(state, age_s, arrives_in_s);
  const left = Math.max(0, eta_s - age_s);
  return { tone: toneOfEta(left), text: duration(left) };
}

function chanceRow(vehicle) {
  const { vehicle_id, probability, late, stop } = vehicle;
  const { tone, text } = timeLeftOf(vehicle);
  const chance = element("span", "chance", `${percent(probability)} likely`);
  const name = element("span", "name key", vehicle_id);
  if (stop) name.append(flagOfStop(stop));
  else if (late) name.append(flag("late"));
  return link("vehicle", vehicle_id, `row coming ${tone}`, name, chance, element("span", "", text));
}
