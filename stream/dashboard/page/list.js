// The list of vehicles, and searching it.

import { ended, isQuiet, open, toneOf } from "./fleet.js";
import { byId, cells, count, duration, element } from "./text.js";

const ROWS = 40;
const collator = new Intl.Collator("en", { numeric: true });
let ordered = []; // kept from frame to frame, since what is nearly in order sorts quickly

export function showList() {
  const now = performance.now();
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = ({ vehicle }) => !wanted || vehicle.toLowerCase().includes(wanted);
  const isExact = ({ vehicle }) => wanted && vehicle.toLowerCase() === wanted;
  ordered = [...new Set([...ordered.filter((trip) => open.get(trip.key) === trip), ...open.values()])];
  ordered.sort((a, b) => collator.compare(a.vehicle, b.vehicle));

  const found = [...new Set([...ordered.filter(isExact), ...ordered.filter(matches)])];
  fill(byId("open"), found.slice(0, ROWS), (trip) => {
    const left = isQuiet(trip, now) ? "silent" : trip.eta == null ? "–" : duration(trip.eta);
    return [toneOf(trip, now), trip.completion ?? 0, left];
  });
  const none = wanted ? "No vehicle under way matches." : "No trips are under way.";
  byId("more").textContent = found.length > ROWS ? `Search to find ${count(found.length - ROWS)} more.` : found.length ? "" : none;

  const last = [...ended.values()].filter(matches).slice(-3).reverse();
  byId("ended-section").hidden = !last.length;
  fill(byId("ended"), last, ({ at }) => ["truth", 1, `${duration((now - at) / 1000)} ago`]);
}

/** Buttons are kept and only their text changes, so that a frame never spoils a click or takes the focus away. */
function fill(list, trips, describe) {
  const keys = new Set(trips.map(({ key }) => key));
  for (const button of [...list.children]) if (!keys.has(button.value)) button.remove();
  trips.forEach((trip, place) => {
    const [tone, share, value] = describe(trip);
    const button = [...list.children].find(({ value }) => value === trip.key) ?? element("button", "");
    Object.assign(button, { value: trip.key, className: `row ${tone}` });
    button.replaceChildren(...cells(element("span", "key", trip.vehicle), share, value));
    if (list.children[place] !== button) list.insertBefore(button, list.children[place] ?? null);
  });
}
