// The page's copy of the fleet, kept up to date from frames.

import { project } from "./map.js";

const QUIET_MS = 120_000;
const GLIDE_MS = 1500;
const TAIL = 5;
const LEAP = 3e-5; // of the world's width, about 1 km: a tail over a longer step would cut across the streets
const ENDED = 50;

export const open = new Map();
export const ended = new Map(); // oldest first

export function update(frame) {
  const now = performance.now();
  if (frame.whole) ended.clear();
  for (const [key, vehicle, age, lat, lon] of frame.ended.toReversed()) {
    if (!frame.whole) open.delete(key);
    ended.delete(key);
    ended.set(key, { key, vehicle, lat, lon, point: project(lat, lon), at: now - 1000 * age });
    if (ended.size > ENDED) ended.delete(ended.keys().next().value);
  }
  if (frame.whole) {
    const kept = new Set(frame.open.map(([key]) => key));
    for (const key of open.keys()) if (!kept.has(key)) open.delete(key);
  }
  for (const [key, vehicle, age, lat, lon, eta, completion, heading] of frame.open) {
    if (!open.has(key)) open.set(key, { key, vehicle, rank: rankOf(vehicle), heading, tail: [], movedAt: now });
    const trip = open.get(key);
    if (lat !== trip.lat || lon !== trip.lon) move(trip, project(lat, lon), now);
    Object.assign(trip, { lat, lon, eta, completion, at: now - 1000 * age });
  }
}

/** Sorts cab-9 before cab-10. */
const rankOf = (vehicle) => vehicle.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, "0"));

function move(trip, point, now) {
  const from = trip.point && Math.abs(trip.point[0] - point[0]) < 0.5 ? drawnAt(trip, now) : null;
  if (from) trip.heading = Math.atan2(point[1] - from[1], point[0] - from[0]);
  const near = from && Math.hypot(point[0] - trip.point[0], point[1] - trip.point[1]) < LEAP;
  trip.tail = near ? [...trip.tail.slice(1 - TAIL), from] : [];
  Object.assign(trip, { point, movedAt: now, glideMs: Math.min(GLIDE_MS, now - trip.movedAt) });
}

/** A vehicle glides to each new fix, and never runs ahead of it. */
export function drawnAt({ point, tail, movedAt, glideMs }, now) {
  const left = 1 - (now - movedAt) / glideMs;
  if (!tail.length || !(left > 0)) return point;
  const [x, y] = tail.at(-1);
  return [point[0] + left * (x - point[0]), point[1] + left * (y - point[1])];
}

export const isQuiet = (trip, now) => now - trip.at > QUIET_MS;
export const toneOfEta = (eta) => (eta == null ? "unknown" : eta < 300 ? "soon" : eta <= 900 ? "next" : "later");
export const toneOf = (trip, now) => toneOfEta(isQuiet(trip, now) ? null : trip.eta);
