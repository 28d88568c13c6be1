// Keeps the map's labels from covering one another, or the fleet. One that must give way is marked as crowded.

import { map } from "./map.js";

const CARDS = "#inbound, #accuracy, #legend, #show-all, .leaflet-control";
const MARKS = "#map :is(.leaflet-tooltip:is(.guess, .truth), .pin.solid, .badge)";
const SLACK_PX = 1;
const DIAMOND_PX = 19; // from the left of a site's mark to its name
const LEAST_NAMES = 6;
const AREA_OF_A_NAME_PX = 40_000; // a larger map has more sites named

let isPending = false;
let chosenSites = new Set();

/** Names these sites, and no others. With none, the busiest are named. */
export function nameSites(names) {
  chosenSites = new Set(names);
  tidyLabels();
}

export function tidyLabels() {
  if (!isPending) requestAnimationFrame(tidy);
  isPending = true;
}

/** All are measured before any is changed, to lay the page out only once. */
function tidy() {
  isPending = false;
  const frame = map.getContainer().getBoundingClientRect();
  const fixed = [...document.querySelectorAll(`${CARDS}, ${MARKS}`)].map((each) => each.getBoundingClientRect());
  const pins = measured("#map .pin.numbered");
  const counts = measured("#map .count a");
  const names = measured("#map .place .name");
  const taken = [];
  for (const pin of pins) showIf(isClear(pin.box, taken), pin, taken);
  taken.push(...fixed);

  let namesLeft = Math.max(LEAST_NAMES, (frame.width * frame.height) / AREA_OF_A_NAME_PX);
  for (const name of names) {
    const isWanted = chosenSites.size ? chosenSites.has(name.label.textContent) : namesLeft >= 1;
    const isShown = isWanted && name.box.right <= frame.right && isClear(name.box, taken);
    showIf(isShown, name, taken);
    if (!isShown) continue;
    taken.push(diamondBefore(name.box));
    namesLeft -= 1;
  }
  for (const count of counts) showIf(isClear(count.box, taken), count, taken);
}

/** Each label with its box, by its `data-rank`. */
function measured(selector) {
  const labels = [...document.querySelectorAll(selector)].sort((a, b) => a.dataset.rank - b.dataset.rank);
  return labels.map((label) => ({ label, box: label.getBoundingClientRect() }));
}

function showIf(isShown, { label, box }, taken) {
  label.classList.toggle("crowded", !isShown);
  if (isShown) taken.push(box);
}

const diamondBefore = ({ left, top, height }) => new DOMRect(left - DIAMOND_PX, top, DIAMOND_PX, height);
const isClear = (box, taken) => !taken.some((other) => overlaps(box, other));

function overlaps(a, b) {
  const width = Math.min(a.right, b.right) - Math.max(a.left, b.left);
  const height = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
  return width > SLACK_PX && height > SLACK_PX;
}

map.on("moveend", tidyLabels);
