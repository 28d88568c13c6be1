// Marks on the map for what is chosen: a place's outline, or what is predicted of a trip and what came true.

import { L, box, map, near } from "./map.js";
import { distance, element, percent } from "./text.js";
import { outlineOf } from "./zones.js";

const marks = L.layerGroup().addTo(map);
const MAX_FITTED_RADIUS_M = 2500; // to fit a wider circle would heap the other marks together
const GEOHASH = "0123456789bcdefghjkmnpqrstuvwxyz";

export function showMarks(detail) {
  marks.clearLayers();
  if (detail?.vehicles) showPlace(detail);
  else if (detail?.ending) showEnd(detail);
  else if (detail) showPrediction(detail);
}

/** The places that should be in view when it is chosen. */
export function placesOf({ steps, prediction, ending, site, zone, vehicles }) {
  if (vehicles) {
    const coming = vehicles.filter(({ state }) => state === "live").slice(0, 10);
    const own = zone?.bounds ? box(zone.bounds) : site.lat == null ? [] : [[site.lat, site.lon]];
    return [...own, ...coming.map(({ lat, lon }) => [lat, lon])];
  }
  if (ending) return [...ending.track, ...guesses(steps, ending).map(({ place }) => place)];
  const { destination, candidates } = prediction;
  const places = [...steps.map(([, lat, lon]) => [lat, lon]), ...candidates.map(({ lat, lon }) => [lat, lon])];
  if (!destination) return places;
  const circle = L.latLng(destination.lat, destination.lon).toBounds(2 * Math.min(destination.radius_90_m, MAX_FITTED_RADIUS_M));
  return [...places, [circle.getSouth(), circle.getWest()], [circle.getNorth(), circle.getEast()]];
}

/** Where it is, and where it is bound for. */
export function endsOf({ prediction, ending, vehicles }) {
  if (vehicles) return [];
  if (ending) return [ending.track.at(-1)];
  return [prediction, prediction.destination ?? prediction].map(({ lat, lon }) => [lat, lon]);
}

function showPlace({ site, zone, outline = zone && outlineOf(zone.id) }) {
  const [tone, style] = [zone ? "zone outline" : "site outline", { weight: 2.5, fillOpacity: 0.12 }];
  if (outline) shape(L.geoJSON, outline, tone, style);
  else if (zone) shape(L.rectangle, box(zone.bounds), tone, style);
  else if (site.lat != null) shape(L.circle, near(site.lat, site.lon), tone, { ...style, radius: site.radius_m });
  if (site?.lat != null) pin(near(site.lat, site.lon), "site solid", 16, "", 1000);
}

function showPrediction({ prediction: { region, destination, candidates, basis }, next_cell }) {
  if (basis === "told") [region, candidates] = [null, []];
  if (region) shape(L.rectangle, box(region.bounds), "region", { weight: 1.5, dashArray: "7 6", fillOpacity: 0.04 });
  for (const { cell, probability } of next_cell?.candidates.slice(0, 1) ?? []) {
    shape(L.rectangle, box(cellBounds(cell)), "cell", { weight: 1, opacity: 0.6, fillOpacity: 0.15 * probability });
  }
  candidates.forEach(({ lat, lon }, rank) => pin(near(lat, lon), "guess candidate", 20, String(rank + 1), -100 * rank));
  if (!destination) return;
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
