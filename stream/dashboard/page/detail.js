// The chosen vehicle, site or zone, in words and figures.

import { chart } from "./chart.js";
import { eventRow } from "./events.js";
import { toneOfEta, wordsOf } from "./fleet.js";
import { link, rows, show } from "./rows.js";
import { ago, amount, byId, cells, clock, count, distance, duration, element, moment, note, percent, position, row } from "./text.js";
import { titled } from "./zones.js";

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
const UNKNOWN = {
  vehicle: "No vehicle with this id has been heard of lately. It will show here when it is.",
  site: "No site has this name.",
  zone: "No zone has this name.",
};

const heading = (text) => element("h2", "", text);
const fact = (name, value) => element("div", "fact", element("span", "", name), element("b", "", value));
const headline = (tone, over, text, ...under) => element("div", `headline ${tone}`, note(over), element("b", "", text), ...under);
const section = (title, ...parts) => element("section", "", heading(title), ...parts);

/** `cutOff` says that nothing new can reach the page, so no answer may pass for live. */
export function showDetail({ kind, name, answer, answeredAt, events }, cutOff) {
  byId("title").textContent = kind === "zone" ? titled(name) : name;
  if (!answer) return show(byId("detail"), ...(answer === null ? [note(UNKNOWN[kind])] : []));
  const waited = (performance.now() - answeredAt) / 1000;
  const aged = (vehicle) => ({ ...vehicle, age_s: vehicle.age_s + waited, state: cutOff && vehicle.state === "live" ? "stale" : vehicle.state });
  const parts = kind === "vehicle" ? vehicle(aged(answer)) : place(answer, answer.vehicles.map(aged));
  const happened = (events ?? []).map((each) => eventRow({ ...each, age_s: each.age_s + waited }));
  show(byId("detail"), ...parts, ...(happened.length ? [Object.assign(section("Events", rows(happened)), { className: "events" })] : []));
}

function vehicle(detail) {
  const { prediction: said, ending, site, zone } = detail;
  const places = [
    ...(site ? [fact(element("span", "key diamond site", ending ? "At" : "Site"), link("site", site, "", site))] : []),
    ...(zone ? [fact(element("span", "key square zone", "Zone"), link("zone", zone, "", zone))] : []),
  ];
  return [
    ...(said ? [note(`Trip ${said.trip_id}`)] : []),
    ...(ending ? ended(detail, places) : said.destination ? predicted(detail, places) : unanswered(detail)),
    ...(ending ? [] : others(detail)),
    ...(said ? [element("p", "source", `${said.run ? "Replayed. " : ""}As of ${moment(said.ts)}, by ${said.model}`)] : []),
  ];
}

function arrival({ state, age_s, arrives_in_s, prediction: { ts, eta_s, eta_80_s, completion } }) {
  const was = `By its last position it was to arrive at ${clock(ts + eta_s)}.`;
  if (state === "silent") return headline("unknown", "Silent. Its last position is from", ago(age_s), note(was));
  if (state === "delayed") return headline("unknown", "Delayed. Its newest position is from", ago(age_s), note(was));
  if (state === "stale") return headline("unknown", "Stale. Its last answer is from", ago(age_s), note(was));
  const range = eta_80_s?.map((seconds) => duration(Math.max(0, seconds - age_s))).join(" to ");
  return headline(
    toneOfEta(arrives_in_s),
    arrives_in_s ? `Arrives at ${clock(ts + eta_s)}, in` : `Expected at ${clock(ts + eta_s)}`,
    arrives_in_s ? duration(arrives_in_s) : "Due now",
    note(range ? `${range}, eight times in ten` : ""),
    cells("", completion, "")[1],
    note(`${percent(completion)} of the trip was done ${ago(age_s)}`),
  );
}

function predicted(detail, places) {
  const { late, prediction: { due_ts, ts, eta_s, region, destination, candidates, basis, sites } } = detail;
  const likeliest = Math.max(...candidates.map(({ probability }) => probability));
  const lateness = late ? `Late by ${duration(ts + eta_s - due_ts)}` : detail.state === "live" ? "On time" : "Not known";
  const siteRows = (sites ?? []).map(({ name, probability }) => link("site", name, "row site", ...cells(name, probability, percent(probability))));
  const placeRows = candidates.map(({ lat, lon, probability }, rank) => {
    const name = element("span", "", element("span", "pin", String(rank + 1)), position(lat, lon));
    return row("guess", name, probability / likeliest, percent(probability));
  });
  return [
    arrival(detail),
    ...(due_ts == null ? [] : [fact(`Due at ${clock(due_ts)}`, element("span", late ? "flag" : "", lateness))]),
    ...places,
    fact(element("span", "key guess", "Bound for"), position(destination.lat, destination.lon)),
    ...(basis === "told" ? [] : [fact(element("span", "key ring guess", "90 % circle"), `${distance(destination.radius_90_m)} radius`)]),
    ...(region && basis !== "told" ? [fact(element("span", "key square later", "Likeliest region"), percent(region.probability))] : []),
    ...(basis ? [fact("Judged from", BASES[basis] ?? basis)] : []),
    ...(siteRows.length ? [section("Likeliest sites", rows(siteRows))] : []),
    ...(placeRows.length && basis !== "told" ? [section("Likeliest places", ...placeRows)] : []),
  ];
}

function unanswered({ lat, lon, age_s }) {
  return [headline("unknown", "Destination", "Unknown"), fact(`Seen ${ago(age_s)} at`, position(lat, lon))];
}

function ended({ age_s, ending: { reason, duration_s, track, errors } }, places) {
  const some = errors.filter(({ completion }) => [0.3, 0.5, 0.7, 0.9].includes(completion));
  const how = `It took ${duration(duration_s)}. ${ENDS[reason] ?? `The worker closed it: ${reason}.`}`;
  return [
    headline("truth", "Between trips. The last one ended", ago(age_s), note(how)),
    ...places,
    fact(element("span", "key truth", "True end"), position(...track.at(-1))),
    ...some.map(({ completion, error_m }) => fact(`Predicted at ${percent(completion)}`, `${distance(error_m)} off`)),
    ...(errors.length ? [section("Error along this trip", ...chart(errors))] : []),
  ];
}

function others({ mode, next_cell }) {
  const part = (title, tone, shares) =>
    shares.length ? [section(title, ...shares.slice(0, 3).map(([name, share]) => row(tone, name, share, percent(share))))] : [];
  const modes = mode?.mode ? Object.entries(mode.probabilities ?? {}).sort((a, b) => b[1] - a[1]) : [];
  const nextCells = (next_cell?.candidates ?? []).map(({ cell, probability }) => [cell, probability]);
  return [...part("Mode", "next", modes), ...part(element("span", "key square cell", "Next cell"), "cell", nextCells)];
}

function place({ site, zone, total }, vehicles) {
  const links = vehicles.map(({ vehicle_id, state, age_s, arrives_in_s, probability, late }) => {
    const name = element("span", "name key", vehicle_id, ...(late ? [element("span", "flag", "late")] : []));
    const chance = element("span", "chance", probability == null ? "" : `${percent(probability)} likely`);
    const { tone, text } = wordsOf(state, age_s, arrives_in_s);
    return link("vehicle", vehicle_id, `row coming ${tone}`, name, chance, element("span", "", text));
  });
  return [
    ...(site?.lat == null ? [] : [note(`Site at ${position(site.lat, site.lon)}`)]),
    ...(zone ? [fact("Expected in 5, 10, 15 min", zone.expected.map(amount).join(", "))] : []),
    section(
      total ? `${count(total)} ${site ? "may be " : ""}bound here, soonest first` : "Bound here",
      rows(links),
      ...(total > links.length ? [note(`${count(total - links.length)} more will come later.`)] : []),
      ...(total ? [] : [note("No vehicle is known to be on its way.")]),
    ),
  ];
}
