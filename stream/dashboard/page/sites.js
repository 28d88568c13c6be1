// The sites in view, by name.

import { get, repeat } from "./client.js";
import { tidyLabels } from "./labels.js";
import { L, map, near } from "./map.js";
import { link } from "./rows.js";
import { element } from "./text.js";

const SHOWN = 150;
const drawn = new Map();

map.createPane("sites");

async function showSites() {
  const bbox = map.getBounds().toBBoxString().split(",").map((degrees) => Number(degrees).toFixed(5));
  const { sites } = await get("api/sites", { bbox, limit: SHOWN });
  const names = new Set(sites.map(({ name }) => name));
  for (const [name, marker] of drawn) if (!names.has(name) && drawn.delete(name)) marker.remove();
  sites.forEach(({ name, lat, lon }, rank) => { // the busiest come first
    if (!drawn.has(name)) drawn.set(name, draw(name));
    drawn.get(name).setLatLng(near(lat, lon)).getElement().querySelector(".name").dataset.rank = rank;
  });
  tidyLabels();
}

function draw(name) {
  const html = Object.assign(link("site", name, "", element("span", "name", name)), { tabIndex: -1, title: name });
  const icon = L.divIcon({ className: "place site", iconSize: [0, 0], html });
  return L.marker([0, 0], { icon, pane: "sites", keyboard: false }).addTo(map);
}

map.on("moveend", repeat(showSites, () => 3000));
