// The inbound forecast: how many trips are expected to end in each zone.

import { L, box, map } from "./map.js";
import { amount, byId, element, note, row } from "./text.js";

const [ROWS, LABELS] = [4, 20];
const layer = L.layerGroup().addTo(map);
const drawn = new Map();
let outlines = new Map();
let latest = null;

map.createPane("zones");

export function setOutlines(named) {
  outlines = new Map(named);
  layer.clearLayers();
  drawn.clear();
}

export function showZones(zones = latest) {
  latest = zones;
  const horizon = byId("horizon").querySelector(":checked").value;
  const ranked = (horizon === "off" ? [] : (zones ?? []))
    .map((zone) => ({ ...zone, expected: zone.expected[horizon] }))
    .sort((a, b) => b.expected - a.expected);
  const most = ranked[0]?.expected || 1;
  const total = ranked.reduce((sum, { expected }) => sum + expected, 0);
  const listed = ranked.slice(0, ROWS).filter(({ expected }) => expected >= 0.05);
  const footing = zones ? `${amount(total)} in all zones` : "No forecast has come yet.";
  byId("zones").replaceChildren(
    ...listed.map(({ name, expected }) => row("zone", titled(name), expected / most, amount(expected))),
    ...(horizon === "off" ? [] : [note(footing)]),
  );

  const kept = new Set(ranked.map(({ name }) => name));
  for (const [name, { group }] of drawn) {
    if (!kept.has(name) && drawn.delete(name)) layer.removeLayer(group);
  }
  ranked.forEach((zone, rank) => {
    if (!drawn.has(zone.name)) drawn.set(zone.name, draw(zone));
    const { shape, figure } = drawn.get(zone.name);
    shape.setStyle({ fillOpacity: (0.15 * zone.expected) / most });
    figure.textContent = amount(zone.expected);
    figure.hidden = rank >= LABELS || zone.expected < 0.5;
  });
}

const titled = (name) => (/^\d+$/.test(name) ? `Zone ${name}` : name);

function draw({ name, bounds }) {
  const style = { pane: "zones", className: "zone", weight: 1, opacity: 0.16 };
  const shape = outlines.has(name) ? L.geoJSON(outlines.get(name), style) : L.rectangle(box(bounds), style);
  const figure = element("span", "");
  const html = element("b", "", element("span", "name", titled(name)), figure);
  const icon = L.divIcon({ className: "count", iconSize: [0, 0], html });
  const marker = L.marker(shape.getBounds().getCenter(), { icon, pane: "zones", interactive: false, keyboard: false });
  return { shape, figure, group: L.layerGroup([shape, marker]).addTo(layer) };
}

byId("horizon").addEventListener("change", () => showZones());
