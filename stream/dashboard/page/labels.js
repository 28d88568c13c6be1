// Keeps the map's labels from covering one another. Of two that would, the less important is marked as crowded.

import { map } from "./map.js";

const FIXED = "#inbound, #accuracy, #legend, #show-all, .leaflet-control, #map .leaflet-tooltip:is(.guess, .truth), #map .pin.solid";
const SLACK_PX = 1;

let isPending = false;

export function tidyLabels() {
  if (!isPending) requestAnimationFrame(tidy);
  isPending = true;
}

function tidy() {
  isPending = false;
  const fixed = [...document.querySelectorAll(FIXED)].map((each) => each.getBoundingClientRect());
  const pins = measured("#map .pin.numbered");
  const names = [...measured("#map .place .name"), ...measured("#map .count a")];
  const shownPins = markCrowded(pins, []);
  markCrowded(names, [...fixed, ...shownPins]);
}

/** Each label with its box, by its `data-rank`. All are measured before any is changed, to lay the page out only once. */
function measured(selector) {
  const labels = [...document.querySelectorAll(selector)].sort((a, b) => a.dataset.rank - b.dataset.rank);
  return labels.map((label) => ({ label, box: label.getBoundingClientRect() }));
}

/** Returns the boxes that are taken afterwards. */
function markCrowded(labels, taken) {
  for (const { label, box } of labels) {
    const isCrowded = taken.some((other) => overlaps(box, other));
    label.classList.toggle("crowded", isCrowded);
    if (!isCrowded) taken.push(box);
  }
  return taken;
}

function overlaps(a, b) {
  const width = Math.min(a.right, b.right) - Math.max(a.left, b.left);
  const height = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
  return width > SLACK_PX && height > SLACK_PX;
}

map.on("moveend", tidyLabels);
