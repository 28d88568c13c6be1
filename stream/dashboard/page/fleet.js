// The page's copy of the fleet, kept up to date from frames.

import { project } from "./mercator.js";
import { duration, folded } from "./text.js";

const GLIDE_MS = 1500;
const TAIL = 5;
const LEAP = 3e-5; // of the world's width, about 1 km: a tail over a longer step would cut across the streets

export const fleet = new Map();
let timeoutMs = Infinity;

export const setTimeoutS = (seconds) => (timeoutMs = 1000 * seconds);

export function update(frame) {
  const now = performance.now();
  if (frame.whole) {
    const kept = new Set([...frame.open, ...frame.ended].map(([id]) => id));
    for (const id of fleet.keys()) if (!kept.has(id)) fleet.delete(id);
  }
  for (const [rows, ended] of [[frame.open, false], [frame.ended, true]]) {
    for (const [id, age, lat, lon, eta, completion, delay = 0, quiet, late, heading] of rows) {
      const vehicle = fleet.get(id) ?? add(id, heading, now);
      if (lat !== vehicle.lat || lon !== vehicle.lon) move(vehicle, project(lat, lon), now);
      Object.assign(vehicle, { lat, lon, eta, completion, delay, quiet, late, ended, at: now - 1000 * age });
    }
  }
}

function add(id, heading, now) {
  const vehicle = { id, plain: folded(id), rank: rankOf(id), heading, tail: [], movedAt: now };
  fleet.set(id, vehicle);
  return vehicle;
}

/** Sorts cab-9 before cab-10. */
const rankOf = (id) => folded(id).replace(/\d+/g, (digits) => digits.padStart(12, "0"));

function move(vehicle, point, now) {
  const from = vehicle.point && Math.abs(vehicle.point[0] - point[0]) < 0.5 ? drawnAt(vehicle, now) : null;
  if (from) vehicle.heading = Math.atan2(point[1] - from[1], point[0] - from[0]);
  const near = from && Math.hypot(point[0] - vehicle.point[0], point[1] - vehicle.point[1]) < LEAP;
  vehicle.tail = near ? [...vehicle.tail.slice(1 - TAIL), from] : [];
  Object.assign(vehicle, { point, movedAt: now, glideMs: Math.min(GLIDE_MS, now - vehicle.movedAt) });
}

/** A vehicle glides to each new fix, and never runs ahead of it. */
export function drawnAt({ point, tail, movedAt, glideMs }, now) {
  const left = 1 - (now - movedAt) / glideMs;
  if (!tail.length || !(left > 0)) return point;
  const [x, y] = tail.at(-1);
  return [point[0] + left * (x - point[0]), point[1] + left * (y - point[1])];
}

export const isOnMap = (vehicle, now) => now - vehicle.at <= timeoutMs;
export const toneOfEta = (eta) => (eta == null ? "unknown" : eta < 300 ? "soon" : eta <= 900 ? "next" : "later");

// The server's rule for a vehicle's state, worked out here too so that the fleet goes on ageing between frames.
const ageOf = ({ at, delay }, now) => (now - at) / 1000 + delay;
const leftOf = ({ eta }, age) => (eta == null ? null : Math.max(0, eta - age));

export function toneOf(vehicle, now) {
  const age = ageOf(vehicle, now);
  return vehicle.ended ? "idle" : age > vehicle.quiet ? "unknown" : toneOfEta(leftOf(vehicle, age));
}

export function standing(vehicle, now) {
  const age = ageOf(vehicle, now);
  const old = age - vehicle.delay > vehicle.quiet ? "silent" : "delayed";
  return wordsOf(vehicle.ended ? "between_trips" : age > vehicle.quiet ? old : "live", age, leftOf(vehicle, age));
}

/** How a row gives a vehicle's time to arrival, or why it has none. */
export function wordsOf(state, age, left) {
  if (state === "between_trips") return { tone: "idle", text: "between trips" };
  if (state !== "live") return { tone: "unknown", text: `${state} ${duration(age)}` };
  return { tone: toneOfEta(left), text: left == null ? "–" : left < 1 ? "due" : left < 60 ? "<1 min" : duration(left) };
}
