// The list of vehicles, and searching it.

import { ended, isQuiet, open, toneOf } from "./fleet.js";
import { byId, cells, count, duration, element } from "./text.js";

const ROWS = 40;

export function showList() {
  if (byId("list").hidden) return;
  const now = performance.now();
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = ({ vehicle }) => !wanted || vehicle.toLowerCase().includes(wanted);
  const found = [...open.values()].filter(matches);
  const rankOf = (trip) => (wanted && trip.vehicle.toLowerCase() === wanted ? "" : trip.rank);
  fill(byId("open"), first(found, rankOf), (trip) => {
    const left = isQuiet(trip, now) ? "silent" : trip.eta == null ? "–" : duration(trip.eta);
    return [toneOf(trip, now), trip.completion ?? 0, left];
  });
  const none = wanted ? "No vehicle under way matches." : "No trips are under way.";
  byId("more").textContent = found.length > ROWS ? `Search to find ${count(found.length - ROWS)} more.` : found.length ? "" : none;

  const last = [...ended.values()].filter(matches).slice(-3).reverse();
  byId("ended-section").hidden = !last.length;
  fill(byId("ended"), last, ({ at }) => ["truth", 1, `${duration((now - at) / 1000)} ago`]);
}

/** The rows that would head the list, without sorting a whole fleet in every frame. */
function first(trips, rankOf) {
  const rows = [];
  for (const trip of trips) {
    const rank = rankOf(trip);
    if (rows.length === ROWS && rank >= rankOf(rows[ROWS - 1])) continue;
    rows.splice(rows.findLastIndex((row) => rankOf(row) <= rank) + 1, 0, trip);
    if (rows.length > ROWS) rows.pop();
  }
  return rows;
}

/** Buttons are kept and only their text changes, so that a frame never spoils a click or takes the focus away. */
function fill(list, trips, describe) {
  const keys = new Set(trips.map(({ key }) => key));
  for (const button of [...list.children]) if (!keys.has(button.value)) button.remove();
  trips.forEach((trip, place) => {
    const [tone, share, value] = describe(trip);
    const button = [...list.children].find(({ value }) => value === trip.key) ?? element("button", "");
    const shown = [tone, share, value].join();
    if (button.shown !== shown) {
      Object.assign(button, { value: trip.key, className: `row ${tone}`, shown });
      button.replaceChildren(...cells(element("span", "key", trip.vehicle), share, value));
    }
    if (list.children[place] !== button) list.insertBefore(button, list.children[place] ?? null);
  });
}
