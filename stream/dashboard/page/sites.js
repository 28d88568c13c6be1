// The sites in view, by name.

import { get, repeat } from "./client.js";
import { L, map, near } from "./map.js";
import { link } from "./rows.js";
import { element } from "./text.js";

const SHOWN = 150;
const [LETTER_PX, LINE_PX, LONGEST] = [6.5, 20, 24];
const drawn = new Map();

map.createPane("sites");

async function showSites() {
  const { sites } = await get("api/sites", { bbox: map.getBounds().toBBoxString().split(",").map((degrees) => Number(degrees).toFixed(5)), limit: SHOWN });
  const names = new Set(sites.map(({ name }) => name));
  for (const [name, marker] of drawn) if (!names.has(name) && drawn.delete(name)) marker.remove();
  const labels = []; // of two names that would overlap, the busier site's is shown
  for (const { name, lat, lon } of sites) {
    if (!drawn.has(name)) drawn.set(name, draw(name));
    const at = map.latLngToContainerPoint(near(lat, lon));
    const label = L.bounds(at, at.add([16 + LETTER_PX * Math.min(name.length, LONGEST), LINE_PX]));
    const crowded = labels.some((other) => other.overlaps(label));
    drawn.get(name).setLatLng(near(lat, lon)).getElement().classList.toggle("crowded", crowded);
    if (!crowded) labels.push(label);
  }
}

function draw(name) {
  const html = Object.assign(link("site", name, "", element("span", "name", name)), { tabIndex: -1, title: name });
  const icon = L.divIcon({ className: "place site", iconSize: [0, 0], html });
  return L.marker([0, 0], { icon, pane: "sites", keyboard: false }).addTo(map);
}

map.on("moveend", repeat(showSites, () => 3000));
