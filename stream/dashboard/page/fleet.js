// The page's copy of the fleet, kept up to date from frames.

import { project } from "./mercator.js";
import { duration, folded } from "./text.js";

const GLIDE_MS = 1500;
const TAIL = 5;
const LEAP = 3e-5; // of the world's width, about 1 km: a tail over a longer step would cut across the streets

/** By state, for a vehicle that is not counting down. */
export const STATES = {
  arrived: { tone: "truth", words: "arrived" },
  between_trips: { tone: "idle", words: "between trips" },
  rejected: { tone: "bad", words: "pings rejected" },
  silent: { tone: "unknown", words: "silent" },
  delayed: { tone: "unknown", words: "delayed" },
  lost: { tone: "unknown", words: "lost" },
  stale: { tone: "unknown", words: "stale" },
};

export const fleet = new Map();
const clocks = new Map(); // of each replay
let timeoutS = Infinity;

export const setTimeoutS = (seconds) => (timeoutS = seconds);

export function update(frame) {
  const now = performance.now();
  if (frame.whole) {
    const kept = new Set(frame.rows.map(([id]) => id));
    for (const id of fleet.keys()) if (!kept.has(id)) fleet.delete(id);
  }
  for (const [run, ts, isOver] of frame.clocks) clocks.set(run, Object.assign(clocks.get(run) ?? {}, { ts, isOver, at: now }));
  for (const [id, state, waited, run, ts, lat, lon, heading, eta, completion, delay, quiet, late] of frame.rows) {
    const vehicle = fleet.get(id) ?? add(id, now);
    if (lat === null) vehicle.point = null;
    else if (lat !== vehicle.lat || lon !== vehicle.lon) move(vehicle, project(lat, lon), now);
    const at = now - 1000 * waited;
    Object.assign(vehicle, { state, at, clock: clocks.get(run), ts, lat, lon, heading, eta, completion, delay, quiet, late });
  }
}

function add(id, now) {
  const vehicle = { id, plain: folded(id), rank: rankOf(id), point: null, tail: [], movedAt: now };
  fleet.set(id, vehicle);
  return vehicle;
}

/** Sorts cab-9 before cab-10. */
const rankOf = (id) => folded(id).replace(/\d+/g, (digits) => digits.padStart(12, "0"));

function move(vehicle, point, now) {
  const isNear = vehicle.point && Math.hypot(point[0] - vehicle.point[0], point[1] - vehicle.point[1]) < LEAP;
  vehicle.tail = isNear ? [...vehicle.tail.slice(1 - TAIL), drawnAt(vehicle, now)] : [];
  Object.assign(vehicle, { point, movedAt: now, glideMs: Math.min(GLIDE_MS, now - vehicle.movedAt) });
}

/** A vehicle glides to each new fix, and never runs ahead of it. */
export function drawnAt({ point, tail, movedAt, glideMs }, now) {
  const left = 1 - (now - movedAt) / glideMs;
  if (!tail.length || !(left > 0)) return point;
  const [x, y] = tail.at(-1);
  return [point[0] + left * (x - point[0]), point[1] + left * (y - point[1])];
}

// The server's rule for silence, worked out here too so that the fleet goes on ageing between frames.
function silenceOf({ at, clock, ts }, now) {
  const waited = (now - at) / 1000;
  return clock ? Math.max(waited, clock.ts + (now - clock.at) / 1000 - ts) : waited;
}

const ageOf = (vehicle, now) => silenceOf(vehicle, now) + vehicle.delay;
const leftOf = (vehicle, now) => (vehicle.eta == null ? null : Math.max(0, vehicle.eta - ageOf(vehicle, now)));

export function stateOf(vehicle, now) {
  if (vehicle.state !== "live" && vehicle.state !== "delayed") return vehicle.state;
  const silence = silenceOf(vehicle, now);
  if (silence > vehicle.quiet || vehicle.clock?.isOver) return "silent";
  return silence + vehicle.delay > vehicle.quiet ? "delayed" : "live";
}

export const isOnMap = (vehicle, now) => Boolean(vehicle.point) && silenceOf(vehicle, now) <= timeoutS;

export function toneOfEta(eta) {
  if (eta == null) return "unknown";
  if (eta < 300) return "soon";
  return eta <= 900 ? "next" : "later";
}

export function toneOf(vehicle, now) {
  const state = stateOf(vehicle, now);
  return state === "live" ? toneOfEta(leftOf(vehicle, now)) : STATES[state].tone;
}

export const standing = (vehicle, now) => wordsOf(stateOf(vehicle, now), ageOf(vehicle, now), leftOf(vehicle, now));

/** How a row gives a vehicle's time to arrival, or why it has none. */
export function wordsOf(state, age, left) {
  if (state === "live") return { tone: toneOfEta(left), text: timeLeft(left) };
  const { tone, words } = STATES[state];
  return { tone, text: tone === "unknown" ? `${words} ${duration(age)}` : words };
}

function timeLeft(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return "due";
  return seconds < 60 ? "<1 min" : duration(seconds);
}
