// The Leaflet map, and moving its view.

import * as L from "../leaflet/leaflet-src.esm.js";
import { byId } from "./text.js";

const STRAY_M = 300_000;
const CLOSE_DEGREES = 0.9; // places that are all this close to one of them include no stray
const sorted = (numbers) => new Float64Array(numbers).sort();

export { L };
export const map = L.map("map", { attributionControl: false, minZoom: 2, maxZoom: 18, zoomSnap: 0.25 });
map.setView([0, 0], 2);
L.control.scale({ imperial: false }).addTo(map);

/** The copy of a place that is nearest the view, so that a fleet can straddle the 180th meridian. */
export function near(lat, lon, centre = map.getCenter().lng) {
  return [lat, lon + 360 * Math.round((centre - lon) / 360)];
}

export function box([west, south, east, north]) {
  const corner = near(south, west);
  return [corner, near(north, east, corner[1] + 90)];
}

/** Fits places into the part of the map that no card covers, leaving out a share of outliers on each side. */
export function fit(places, strays = 0) {
  if (!places.length) return;
  const lats = sorted(places.map(([lat]) => lat));
  const lons = sorted(places.map(([lat, lon]) => near(lat, lon, places[0][1])[1]));
  const skip = Math.floor(strays * places.length);
  const bounds = [[lats[skip], lons[skip]], [lats.at(-1 - skip), lons.at(-1 - skip)]];
  map.fitBounds(bounds, { paddingTopLeft: [30, 45], paddingBottomRight: [30 + covered(), 55], maxZoom: 15, animate: false });
}

/** Leaves out the few places that lie far from all the rest, as one tracker's wrong position on another continent does. */
export function withoutStrays(places) {
  if (places.every(([lat, lon]) => Math.abs(lat - places[0][0]) + Math.abs(lon - places[0][1]) < CLOSE_DEGREES)) return places;
  const median = (numbers) => sorted(numbers)[numbers.length >> 1];
  const sum = (wave) => places.reduce((total, [, lon]) => total + wave((lon * Math.PI) / 180), 0);
  const middle = (Math.atan2(sum(Math.sin), sum(Math.cos)) * 180) / Math.PI;
  const centre = [median(places.map(([lat]) => lat)), median(places.map((place) => near(...place, middle)[1]))];
  const apart = places.map((place) => L.CRS.Earth.distance(L.latLng(centre), L.latLng(place)));
  const reach = Math.max(STRAY_M, 10 * median(apart));
  const kept = places.filter((_, n) => apart[n] <= reach);
  return places.length - kept.length <= Math.max(1, places.length / 5) ? kept : places;
}

/** In pixels, the part of the map that no card covers. */
export const uncovered = () => L.bounds([0, 0], map.getSize().subtract([covered(), 0]));
export const isInView = ([lat, lon]) => uncovered().contains(map.latLngToContainerPoint(near(lat, lon)));
const covered = () => (byId("inbound").offsetTop < map.getSize().y ? 300 : 0);
