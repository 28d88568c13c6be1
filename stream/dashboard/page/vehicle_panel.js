// What a vehicle is doing, where it is bound for and how its last trip went.

import { addressOf } from "./address.js";
import { chart } from "./chart.js";
import { toneOfEta } from "./fleet.js";
import { fact, headline, section } from "./parts.js";
import { link, rows } from "./rows.js";
import { flagOfStop, nameOfStop, nextStop, stopRow } from "./stops.js";
import { ago, bar, cells, distance, duration, element, flag, note, percent, position, row } from "./text.js";
import { at, between, moment, onDay, timeOfDay } from "./times.js";

const BASES = {
  told: "where it was told to go",
  trained: "a model trained on this area",
  memory: "trips like this one",
  motion: "its motion alone, so far",
};
const ENDS = {
  end: "The tracker marked the end.",
  stop: "The vehicle stopped.",
  timeout: "Its pings stopped coming.",
  next_trip: "Its next trip began.",
};
const OLD = {
  silent: "Silent. Its last position is from",
  delayed: "Delayed. Its newest position is from",
  lost: "Lost. Its last position is from",
  stale: "Stale. Its last answer is from",
};
const SHOWN_COMPLETIONS = [0.3, 0.5, 0.7, 0.9];
const LEAST_OF_LIKELIEST = 0.02; // a place is left out if its probability is a smaller share than this of the likeliest's

/** Whether its panel and its marks are about where its open trip is predicted to end. */
export function isPredicted(detail) {
  const { state, prediction, ending, arrives_in_s } = detail;
  const isUntimed = state === "arrived" || state === "lost" || (state === "live" && arrives_in_s === null);
  return Boolean(prediction?.destination) && !ending && !isUntimed && !nextStop(detail);
}

/** Whether they are about a trip that has reached its end. */
export const hasEnded = (detail) => Boolean(detail.ending) && detail.state === "between_trips" && !nextStop(detail);

/** The likeliest places that are worth a row and a pin. */
export function candidatesOf({ basis, candidates }) {
  if (basis === "told") return [];
  return candidates.filter(({ probability }) => probability >= LEAST_OF_LIKELIEST * candidates[0].probability);
}

export function vehiclePanel(detail) {
  const { trip_id, last_trip_id, stops, reject, prediction, ending, state, age_s } = detail;
  const parts = [headlineOf(detail)];
  if (trip_id && (!ending || hasEnded(detail))) parts.unshift(note(`Trip ${trip_id}`));
  if (reject && state !== "rejected" && reject.age_s <= age_s) {
    parts.push(element("p", "warning", `Rejected ${ago(reject.age_s)}: ${reject.heading}`));
  }
  if (nextStop(detail)) parts.push(fact("Next stop", ...nameOfStop(nextStop(detail)), flagOfStop(nextStop(detail))));
  else if (hasEnded(detail)) parts.push(...ended(detail));
  else if (isPredicted(detail)) parts.push(...predicted(detail));
  else if (detail.lat !== null) parts.push(fact(`Seen ${ago(age_s)} at`, position(detail.lat, detail.lon)));
  if (stops.length) parts.push(section("stops", "Stops", rows(stops.map((stop, index) => stopRow(stop, index + 1)))));
  if (!ending) parts.push(...otherModels(detail));
  if (last_trip_id && !hasEnded(detail)) parts.push(lastTripLink(detail));
  if (prediction) parts.push(source(prediction));
  return parts;
}

export function lastTripPanel(detail) {
  const parts = [note(`Trip ${detail.trip_id}`)];
  if (hasEnded(detail)) parts.push(endHeadline(detail, "Its last trip ended"), ...ended(detail));
  else parts.push(headlineOf(detail));
  return parts;
}

function headlineOf(detail) {
  const { state, age_s } = detail;
  const expected = expectedAt(detail);
  if (state === "rejected") return rejectedHeadline(detail);
  if (state === "arrived") return arrivedHeadline(detail);
  if (hasEnded(detail)) return endHeadline(detail, "Between trips. The last one ended");
  if (state === "between_trips") return waitingHeadline(detail, expected);
  if (state in OLD) return headline("unknown", OLD[state], ago(age_s), note(whyUntimed(state, expected)));
  return expected ? countdown(detail, expected) : headline("unknown", "Destination", "Unknown");
}

const lastSeen = ({ age_s }) => note(`Its last position is from ${ago(age_s)}.`);

function rejectedHeadline(detail) {
  const { reject, lat } = detail;
  const under = lat === null ? note(`None has been used. The last came ${ago(reject.age_s)}.`) : lastSeen(detail);
  return headline("bad", "Its pings are being rejected", reject.heading, under);
}

function arrivedHeadline(detail) {
  const { site, stop, ts } = detail.arrival;
  const place = site ?? stop;
  return headline("truth", `Arrived${place ? ` at ${place}` : ""}${onDay(ts)}`, timeOfDay(ts), lastSeen(detail));
}

function waitingHeadline(detail, expected) {
  if (!expected) return headline("unknown", "Between trips", "No stops to make", lastSeen(detail));
  const over = `Between trips. It should reach its next stop${onDay(expected.ts)} at`;
  const interval = note(`${between(expected.interval, expected.ts)}, eight times in ten`);
  return headline("later", over, timeOfDay(expected.ts), interval, lastSeen(detail));
}

function whyUntimed(state, expected) {
  if (state === "lost") return "Its pings stopped on the way, so it is not known to have arrived.";
  return expected ? `By that position it was to arrive ${at(expected.ts)}.` : "";
}

/** The time of its next arrival and the 80 % interval of that, if it has one. */
function expectedAt(detail) {
  const stop = nextStop(detail);
  if (stop) return { ts: stop.arrives_ts, interval: stop.arrives_80_ts };
  if (!isPredicted(detail)) return null;
  const { ts, eta_s, eta_80_s } = detail.prediction;
  return { ts: ts + eta_s, interval: (eta_80_s ?? [eta_s, eta_s]).map((seconds) => ts + seconds) };
}

function countdown(detail, expected) {
  const { arrives_in_s, age_s, prediction } = detail;
  const [soonest, latest] = expected.interval.map((ts) => Math.max(0, arrives_in_s + ts - expected.ts));
  const range = soonest < 1 ? `Within ${duration(latest)}` : `${duration(soonest)} to ${duration(latest)}`;
  return headline(
    toneOfEta(arrives_in_s),
    arrives_in_s ? `Arrives ${at(expected.ts)}, in` : `Expected ${at(expected.ts)}`,
    arrives_in_s ? duration(arrives_in_s) : "Due now",
    note(`${range}, eight times in ten`),
    ...(nextStop(detail) ? [] : progress(prediction, age_s)),
  );
}

const progress = ({ completion }, age_s) => [bar(completion), note(`${percent(completion)} of the trip was done ${ago(age_s)}`)];

function endHeadline({ age_s, ending: { reason, duration_s } }, over) {
  const why = ENDS[reason] ?? `The worker closed it: ${reason}.`;
  return headline("truth", over, ago(age_s), note(`It took ${duration(duration_s)}. ${why}`));
}

function places({ site, zone, ending }) {
  const facts = [];
  if (site) facts.push(fact(element("span", "key diamond site", ending ? "At" : "Site"), link("site", site, "", site)));
  if (zone) facts.push(fact(element("span", "key square zone", "Zone"), link("zone", zone, "", zone)));
  return facts;
}

function predicted(detail) {
  const { due_ts, region, destination, basis, sites } = detail.prediction;
  const candidates = candidatesOf(detail.prediction);
  const parts = [...places(detail), fact(element("span", "key guess", "Bound for"), position(destination.lat, destination.lon))];
  if (due_ts != null) parts.unshift(fact(`Due ${at(due_ts)}`, lateness(detail)));
  if (basis !== "told") {
    parts.push(fact(element("span", "key ring guess", "90 % circle"), `${distance(destination.radius_90_m)} radius`));
    if (region) parts.push(fact(element("span", "key square later", "Likeliest region"), percent(region.probability)));
  }
  if (basis) parts.push(fact("Judged from", BASES[basis] ?? basis));
  if (sites?.length) parts.push(section("sites", "Likeliest sites", rows(sites.map(siteRow))));
  if (candidates.length) parts.push(section("candidates", "Likeliest places", ...candidateRows(candidates)));
  return parts;
}

function lateness({ late, state, prediction: { ts, eta_s, due_ts } }) {
  if (late) return flag(`Late by ${duration(ts + eta_s - due_ts)}`);
  return state === "live" ? "On time" : "Not known";
}

const siteRow = ({ name, probability }) => link("site", name, "row site", ...cells(name, probability, percent(probability)));

function candidateRows(candidates) {
  const likeliest = Math.max(...candidates.map(({ probability }) => probability));
  return candidates.map(({ lat, lon, probability }, rank) => {
    const name = element("span", "", element("span", "pin", String(rank + 1)), position(lat, lon));
    return row("guess", name, probability / likeliest, percent(probability));
  });
}

function ended(detail) {
  const { track, errors } = detail.ending;
  const some = errors.filter(({ completion }) => SHOWN_COMPLETIONS.includes(completion));
  return [
    ...places(detail),
    fact(element("span", "key truth", "True end"), position(...track.at(-1))),
    ...some.map(({ completion, error_m }) => fact(`Predicted at ${percent(completion)}`, `${distance(error_m)} off`)),
    ...(errors.length ? [section("errors", "Error along this trip", ...chart(errors))] : []),
  ];
}

function otherModels({ mode, next_cell }) {
  const best = (tone, shares) => shares.slice(0, 3).map(([name, share]) => row(tone, name, share, percent(share)));
  const modes = mode?.mode ? Object.entries(mode.probabilities ?? {}).sort((a, b) => b[1] - a[1]) : [];
  const nextCells = (next_cell?.candidates ?? []).map(({ cell, probability }) => [cell, probability]);
  const parts = [];
  if (modes.length) parts.push(section("modes", "Mode", ...best("next", modes)));
  if (nextCells.length) parts.push(section("cells", element("span", "key square cell", "Next cell"), ...best("cell", nextCells)));
  return parts;
}

function lastTripLink({ vehicle_id }) {
  const made = element("a", "last-trip", "Its last trip ›");
  made.setAttribute("href", addressOf({ kind: "vehicle", name: vehicle_id, trip: "last" }));
  return made;
}

const source = ({ run, ts, model }) => element("p", "source", `${run ? "Replayed. " : ""}As of ${moment(ts)}, by ${model}`);
