// What the page shows is in its address, so that a link, a reload and Back all work.
// Each entry in the history also holds the address that led to it, and the map's view when it was left.

import { map } from "./map.js";

const CHOICES = ["vehicle", "site", "zone"];
const HORIZONS = ["5", "10", "15", "off"]; // minutes
const USUAL_HORIZON = "10";

let isGoingBack = false;

const fieldsOf = (hash) => new URLSearchParams(hash.slice(1));

export function horizon() {
  const given = fieldsOf(location.hash).get("horizon");
  return HORIZONS.includes(given) ? given : USUAL_HORIZON;
}

/** `kind` is one of CHOICES, or "list". `trip` is "last" for a vehicle's last trip. */
export function addressOf({ kind, name, trip }, minutes = horizon()) {
  const fields = new URLSearchParams({ [kind]: name });
  if (trip) fields.set("trip", trip);
  if (minutes !== USUAL_HORIZON) fields.set("horizon", minutes);
  return `#${fields}`;
}

export function targetOf(hash) {
  const fields = fieldsOf(hash);
  const kind = CHOICES.find((choice) => fields.has(choice));
  if (!kind) return { kind: "list", name: fields.get("list") ?? "vehicles" };
  return { kind, name: fields.get(kind), trip: kind === "vehicle" && fields.get("trip") === "last" ? "last" : undefined };
}

export const current = () => targetOf(location.hash);

/** What was shown before this, unless the page was opened here. */
export const previous = () => history.state?.from;

export function go(target, how = {}) {
  const from = current();
  if (addressOf(from) !== addressOf(target)) {
    const view = { centre: map.getCenter(), zoom: map.getZoom() };
    history.replaceState({ ...history.state, view }, "");
    history.pushState({ from }, "", addressOf(target));
  }
  dispatchEvent(new CustomEvent("went", { detail: how }));
}

export function goBack(fallback) {
  if (!previous()) return go(fallback);
  if (!isGoingBack) history.back(); // it takes a moment, and a second call might leave the page
  isGoingBack = true;
}

export function setHorizon(minutes) {
  history.replaceState(history.state, "", addressOf(current(), minutes));
  dispatchEvent(new Event("horizon"));
}

addEventListener("popstate", ({ state }) => {
  isGoingBack = false;
  dispatchEvent(new CustomEvent("went", { detail: { view: state?.view } }));
  dispatchEvent(new Event("horizon"));
});

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  const isForNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!link?.hash || isForNewTab) return;
  event.preventDefault();
  if (link.id === "back") goBack(targetOf(link.hash));
  else go(targetOf(link.hash));
}

addEventListener("click", followLink);
