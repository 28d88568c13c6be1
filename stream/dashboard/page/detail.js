// The chosen trip in words and figures.

import { chart } from "./chart.js";
import { toneOfEta } from "./fleet.js";
import { byId, cells, clock, distance, duration, element, moment, note, percent, position, row } from "./text.js";

const NO_ANSWER = {
  outside_model_area: "This trip is outside the area that the model knows.",
  swapped_lat_lon: "Its latitude and longitude seem to be swapped.",
};
const BASES = {
  trained: "a model trained on this area",
  memory: "trips like this one",
  motion: "its motion alone, so far",
};
const ENDS = { end: "The tracker marked the end.", stop: "The vehicle stopped.", timeout: "Its pings stopped coming." };

export function showDetail(detail) {
  if (!detail) return byId("detail").replaceChildren(note("This trip is no longer on the map."));
  const { vehicle_id, prediction, ending } = detail;
  byId("detail").replaceChildren(
    element("h3", "", vehicle_id),
    ...(prediction ? [note(`Trip ${prediction.trip_id}`)] : []),
    ...(ending ? ended(ending) : prediction.destination ? predicted(prediction) : unanswered(prediction)),
    ...(ending ? [] : others(detail)),
    ...(prediction ? [note(`As of ${moment(prediction.ts)}, by ${prediction.model}`)] : []),
  );
}

const heading = (text) => element("h2", "", text);
const fact = (name, value) => element("div", "fact", element("span", "", name), element("b", "", value));
const headline = (tone, over, text, ...under) => element("div", `headline ${tone}`, note(over), element("b", "", text), ...under);

function predicted({ ts, eta_s, eta_80_s, completion, region, destination, candidates, basis }) {
  const [, bar] = cells("", completion, "");
  const likeliest = Math.max(...candidates.map(({ probability }) => probability));
  return [
    headline(
      toneOfEta(eta_s),
      `Arrives at ${clock(ts + eta_s)}, in`,
      duration(eta_s),
      note(eta_80_s ? `${eta_80_s.map(duration).join(" to ")}, eight times in ten` : ""),
      bar,
      note(`${percent(completion)} of the trip is done`),
    ),
    fact(element("span", "key guess", "Bound for"), position(destination.lat, destination.lon)),
    fact(element("span", "key ring guess", "90 % circle"), `${distance(destination.radius_90_m)} radius`),
    ...(region ? [fact(element("span", "key square later", "Likeliest region"), percent(region.probability))] : []),
    ...(basis ? [fact("Judged from", BASES[basis] ?? basis)] : []),
    heading("Likeliest places"),
    ...candidates.map(({ lat, lon, probability }, rank) => {
      const name = element("span", "", element("span", "pin", String(rank + 1)), position(lat, lon));
      return row("guess", name, probability / likeliest, percent(probability));
    }),
  ];
}

function unanswered({ reason, lat, lon }) {
  return [headline("unknown", "Destination", "Unknown", note(NO_ANSWER[reason] ?? reason ?? "")), fact("Now at", position(lat, lon))];
}

function ended({ reason, duration_s, track, errors }) {
  const some = errors.filter(({ completion }) => [0.3, 0.5, 0.7, 0.9].includes(completion));
  return [
    headline("truth", "Ended after", duration(duration_s), note(ENDS[reason] ?? `The worker closed it: ${reason}.`)),
    fact(element("span", "key truth", "True end"), position(...track.at(-1))),
    ...some.map(({ completion, error_m }) => fact(`Predicted at ${percent(completion)}`, `${distance(error_m)} off`)),
    ...(errors.length ? [heading("Error along this trip"), ...chart(errors)] : []),
  ];
}

function others({ mode, next_cell }) {
  const section = (title, tone, shares) =>
    shares.length ? [heading(title), ...shares.slice(0, 3).map(([name, share]) => row(tone, name, share, percent(share)))] : [];
  const modes = mode?.mode ? Object.entries(mode.probabilities ?? {}).sort((a, b) => b[1] - a[1]) : [];
  const nextCells = (next_cell?.candidates ?? []).map(({ cell, probability }) => [cell, probability]);
  return [...section("Mode", "next", modes), ...section(element("span", "key square cell", "Next cell"), "cell", nextCells)];
}
