// Marks on the map for what is chosen: a place's outline, or what is predicted of a trip and what came true.

import { nameSites } from "./labels.js";
import { L, box, map, near } from "./map.js";
import { isAhead, nextStop, toneOfStop } from "./stops.js";
import { distance, element, percent } from "./text.js";
import { candidatesOf, hasEnded, isPredicted } from "./vehicle_panel.js";
import { outlineOf } from "./zones.js";

const marks = L.layerGroup().addTo(map);
const MAX_FITTED_RADIUS_M = 2500; // to fit a wider circle would heap the other marks together
const GEOHASH = "0123456789bcdefghjkmnpqrstuvwxyz";

export function showMarks(detail) {
  marks.clearLayers();
  nameSites(detail ? sitesOf(detail) : []);
  if (!detail) return;
  if (detail.vehicles) showPlace(detail);
  else if (nextStop(detail)) showRound(detail);
  else if (hasEnded(detail)) showEnd(detail);
  else if (isPredicted(detail)) showPrediction(detail);
}

/** The chosen site, or those of the chosen vehicle's round. */
function sitesOf(detail) {
  if (detail.vehicles) return detail.site ? [detail.site.name] : [];
  return nextStop(detail) ? detail.stops.map(({ site }) => site).filter(Boolean) : [];
}

/** What its marks depend on, so that they are drawn again only when that changes. */
export function markedBy(detail) {
  if (!detail || detail.vehicles) return String(Boolean(detail));
  const { state, lat, lon, stops, prediction, ending, next_cell } = detail;
  const places = stops.map((stop) => [stop.lat, stop.lon, stop.status]);
  return JSON.stringify([state, lat, lon, places, prediction, ending, next_cell]);
}

/** Its next stop, or else its predicted destination. */
export const aimOf = (detail) => nextStop(detail) ?? (isPredicted(detail) ? detail.prediction.destination : null);

const placed = (things) => things.filter((each) => each && each.lat !== null).map(({ lat, lon }) => [lat, lon]);

/** The places that should be in view when it is chosen. */
export function placesOf(detail) {
  const { steps, prediction, ending, site, zone, vehicles } = detail;
  if (vehicles) {
    const coming = vehicles.filter(({ state }) => state === "live").slice(0, 10);
    const own = zone?.bounds ? box(zone.bounds) : site.lat == null ? [] : [[site.lat, site.lon]];
    return [...own, ...coming.map(({ lat, lon }) => [lat, lon])];
  }
  if (nextStop(detail)) return placed([detail, ...detail.stops]);
  if (hasEnded(detail)) return [...ending.track, ...guesses(steps, ending).map(({ place }) => place)];
  const track = [...steps.map(([, lat, lon]) => [lat, lon]), ...placed([detail])];
  if (!isPredicted(detail)) return track;
  const { destination } = prediction;
  const places = [...track, ...placed(candidatesOf(prediction))];
  const circle = L.latLng(destination.lat, destination.lon).toBounds(2 * Math.min(destination.radius_90_m, MAX_FITTED_RADIUS_M));
  return [...places, [circle.getSouth(), circle.getWest()], [circle.getNorth(), circle.getEast()]];
}

/** Where it is, and where it is bound for. */
export const endsOf = (detail) => (detail.vehicles ? [] : placed([detail, aimOf(detail)]));

function showPlace({ site, zone, outline = zone && outlineOf(zone.id) }) {
  const tone = zone ? "zone outline" : "site outline";
  const style = { weight: 2.5, fillOpacity: 0.12 };
  if (outline) shape(L.geoJSON, outline, tone, style);
  else if (zone) shape(L.rectangle, box(zone.bounds), tone, style);
  else if (site.lat != null) shape(L.circle, near(site.lat, site.lon), tone, { ...style, radius: site.radius_m });
  if (site?.lat != null) pin(near(site.lat, site.lon), "site solid", 16, "", 1000);
}

/** The stops, numbered as in the panel, and a line through those ahead. */
function showRound({ stops }) {
  const route = stops.filter(isAhead).map(({ lat, lon }) => near(lat, lon));
  shape(L.polyline, route, "guess route", { weight: 2, opacity: 0.7, dashArray: "6 6" });
  stops.forEach((stop, index) => {
    const rank = isAhead(stop) ? index : stops.length + index;
    if (stop.lat !== null) numberedPin(near(stop.lat, stop.lon), `stop ${toneOfStop(stop)}`, index + 1, rank);
  });
}

function showPrediction({ prediction, next_cell }) {
  const { region, destination, basis } = prediction;
  if (region && basis !== "told") {
    shape(L.rectangle, box(region.bounds), "region", { weight: 1.5, dashArray: "7 6", fillOpacity: 0.04 });
  }
  for (const { cell, probability } of next_cell?.candidates.slice(0, 1) ?? []) {
    shape(L.rectangle, box(cellBounds(cell)), "cell", { weight: 1, opacity: 0.6, fillOpacity: 0.15 * probability });
  }
  candidatesOf(prediction).forEach(({ lat, lon }, rank) => numberedPin(near(lat, lon), "guess candidate", rank + 1, rank));
  const place = near(destination.lat, destination.lon);
  shape(L.circle, place, "guess circle", { radius: destination.radius_90_m, weight: 1.5, fillOpacity: 0.08 });
  pin(place, "guess solid", 16, "", 1000);
}

function showEnd({ steps, ending }) {
  const track = ending.track.map(([lat, lon]) => near(lat, lon));
  const end = track.at(-1);
  const made = guesses(steps, ending);
  const named = made.find(({ completion }) => completion >= 0.5);
  const endIsHigher = !named || end[0] >= named.place[0];
  shape(L.polyline, track, "cell", { weight: 3 });
  for (const guess of made) {
    const text = `Predicted at ${percent(guess.completion)}: ${distance(guess.error_m)} off`;
    shape(L.polyline, [guess.place, end], "guess", { weight: 1.5, dashArray: "1 5", opacity: guess === named ? 1 : 0.5 });
    if (guess === named) label(pin(guess.place, "guess solid", 14, "", 500), text, "guess", !endIsHigher, true);
    else label(pin(guess.place, "guess", 9, "", 0), text, "guess", true, false);
  }
  label(pin(end, "truth solid", 16, "", 1000), "True end", "truth", endIsHigher, true);
}

/** Where the prediction stood at each tenth of the trip, as far as the dashboard saw it. */
function guesses(steps, { errors }) {
  return errors.flatMap((miss) => {
    const step = steps.findLast(([ts]) => ts === miss.ts);
    return step?.[3] == null ? [] : [{ ...miss, place: near(step[3], step[4]) }];
  });
}

function shape(make, where, className, style) {
  make(where, { className, interactive: false, ...style }).addTo(marks);
}

function pin(place, className, size, text, zIndexOffset) {
  const icon = L.divIcon({ className: `pin ${className}`, iconSize: [size, size], html: element("span", "", text) });
  return L.marker(place, { icon, zIndexOffset, keyboard: false }).addTo(marks);
}

/** Of two that would overlap, the one with the lower `rank` keeps its number. */
function numberedPin(place, className, number, rank) {
  pin(place, `numbered ${className}`, 22, String(number), -100 * rank).getElement().dataset.rank = rank;
}

function label(marker, text, className, above, permanent) {
  const side = above ? { direction: "top", offset: [0, -8] } : { direction: "bottom", offset: [0, 8] };
  marker.bindTooltip(element("span", "", text), { className, permanent, opacity: 1, ...side });
}

/** A geohash's bits halve the longitude and the latitude by turns. */
function cellBounds(cell) {
  const bounds = [-180, -90, 180, 90];
  const bits = [...cell].flatMap((letter) => [...GEOHASH.indexOf(letter).toString(2).padStart(5, "0")]);
  bits.forEach((bit, n) => (bounds[(n % 2) + (bit === "1" ? 0 : 2)] = (bounds[n % 2] + bounds[(n % 2) + 2]) / 2));
  return bounds;
}
