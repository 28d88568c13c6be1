// The inbound forecast: how many trips are expected to end in each zone.

import { L, box, map, near, uncovered } from "./map.js";
import { amount, byId, element, note, row } from "./text.js";

const [ROWS, LABELS] = [4, 40];
const CLEAR_PX = { x: 90, y: 24 }; // the least space between labels; of two that are closer, the busier zone's is shown
const layer = L.layerGroup().addTo(map);
const drawn = new Map();
let outlines = new Map();
let latest = null;

map.createPane("zones");
map.createPane("counts");

export function setOutlines(named) {
  outlines = new Map(named.map(([name, outline, inside]) => [name, { outline, inside }]));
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
  const [labelled, view] = [[], uncovered()];
  for (const zone of ranked) {
    if (!drawn.has(zone.name)) drawn.set(zone.name, draw(zone));
    const { shape, figure, marker } = drawn.get(zone.name);
    shape.setStyle({ fillOpacity: (0.15 * zone.expected) / most });
    figure.textContent = amount(zone.expected);
    const at = zone.expected >= 0.5 && labelled.length < LABELS && labelPoint(zone, view);
    figure.hidden = !at || labelled.some(({ x, y }) => Math.abs(x - at.x) < CLEAR_PX.x && Math.abs(y - at.y) < CLEAR_PX.y);
    if (figure.hidden) continue;
    labelled.push(at);
    marker.setLatLng(map.containerPointToLatLng(at));
  }
}

/** A point inside the zone's outline, or the middle of what can be seen of its box. Null if it would be cut off. */
function labelPoint({ name, bounds }, { min, max }) {
  const corners = outlines.has(name) ? [near(...outlines.get(name).inside)] : box(bounds);
  const zone = L.bounds(corners.map((corner) => map.latLngToContainerPoint(corner)));
  const middle = (axis) => (Math.max(zone.min[axis], min[axis]) + Math.min(zone.max[axis], max[axis])) / 2;
  const at = L.point(middle("x"), middle("y"));
  return L.bounds(min.add([45, 12]), max.subtract([45, 12])).contains(at) ? at : null;
}

const titled = (name) => (/^\d+$/.test(name) ? `Zone ${name}` : name);

function draw({ name, bounds }) {
  const style = { pane: "zones", className: "zone", weight: 1, opacity: 0.16 };
  const shape = outlines.has(name) ? L.geoJSON(outlines.get(name).outline, style) : L.rectangle(box(bounds), style);
  const figure = element("span", "");
  const html = element("b", "", element("span", "name", titled(name)), figure);
  const icon = L.divIcon({ className: "count", iconSize: [0, 0], html });
  const marker = L.marker([0, 0], { icon, pane: "counts", interactive: false, keyboard: false });
  return { shape, figure, marker, group: L.layerGroup([shape, marker]).addTo(layer) };
}

byId("horizon").addEventListener("change", () => showZones());
map.on("moveend", () => latest && showZones());
