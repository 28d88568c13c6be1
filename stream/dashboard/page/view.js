// Keeps the fleet in view, until the user moves the map or chooses something.

import { fleet, isOnMap } from "./fleet.js";
import { fit, isInView, withoutStrays } from "./map.js";

const OUTLYING_SHARE = 0.04; // of the fleet, which may be left out on each side
const GROWTH = 3; // a fleet that has grown so many times larger is fitted again
const LEAST_IN_VIEW = 0.75; // and so is one of which a smaller share is still in view
const SAMPLED = 200; // vehicles, to tell that share
const CHECK_MS = 4000;

let isLeftAlone = false;
let fittedSize = 0;
let checkedAt = 0;

export function leaveViewAlone() {
  isLeftAlone = true;
}

/** For as long as there is no fleet to show. */
export function showStreetsFirst(nodes) {
  if (!isLeftAlone && !fittedSize) fit(nodes, 0.06);
}

export function showFleet(outlyingShare = 0) {
  fit(withoutStrays(placesOnMap()), outlyingShare);
  fittedSize = Math.max(fittedSize, fleet.size);
}

export function followFleet() {
  if (isLeftAlone) return;
  const isDue = performance.now() - checkedAt > CHECK_MS;
  if (isDue) checkedAt = performance.now();
  if (fleet.size > GROWTH * fittedSize || (isDue && hasLeftView())) showFleet(OUTLYING_SHARE);
}

function hasLeftView() {
  const places = placesOnMap();
  const step = Math.ceil(places.length / SAMPLED);
  const sample = places.filter((_, index) => index % step === 0);
  return sample.filter(isInView).length < LEAST_IN_VIEW * sample.length;
}

function placesOnMap() {
  const now = performance.now();
  return [...fleet.values()].filter((vehicle) => isOnMap(vehicle, now)).map(({ lat, lon }) => [lat, lon]);
}
