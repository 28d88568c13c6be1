// The inbound forecast: how many trips are expected to end in each zone.

import { horizon, setHorizon } from "./address.js";
import { tidyLabels } from "./labels.js";
import { L, box, map, near, uncovered } from "./map.js";
import { link, rows, show } from "./rows.js";
import { amount, byId, cells, element } from "./text.js";

export const MINUTES = [5, 10, 15];
const ROWS = 4;
const LABELS = 40;
const layer = L.layerGroup().addTo(map);
const drawn = new Map();
let outlines = new Map();
let latest = null;
let horizonIndex = 0;

map.createPane("zones");
map.createPane("counts");

export function setOutlines(named) {
  outlines = new Map(named.map(([name, outline, inside]) => [name, { outline, inside }]));
  layer.clearLayers();
  drawn.clear();
}

export const outlineOf = (name) => outlines.get(name)?.outline;

/** The horizon that is chosen. While the shading is off, lists still need one. */
export const minutesAhead = () => Number(horizon()) || MINUTES[1];
export const expectedOf = ({ expected }) => expected[horizonIndex];

/** The smallest zone that is drawn under a point of the map. */
export function zoneAt(latlng) {
  const point = new DOMPoint(...Object.values(map.latLngToLayerPoint(latlng)));
  const holds = (shape) => (shape.getLayers?.() ?? [shape]).some((part) => part.getElement()?.isPointInFill?.(point));
  const width = ([, { shape }]) => shape.getBounds().getEast() - shape.getBounds().getWest();
  return [...drawn].filter(([, { shape }]) => holds(shape)).sort((a, b) => width(a) - width(b))[0]?.[0];
}

export function showZones(zones = latest) {
  latest = zones;
  const isOff = horizon() === "off";
  const ranked = (isOff ? [] : (zones ?? []))
    .map((zone) => ({ name: zone.id, bounds: zone.bounds, expected: expectedOf(zone) }))
    .sort((a, b) => b.expected - a.expected);
  const most = ranked[0]?.expected || 1;
  const total = ranked.reduce((sum, { expected }) => sum + expected, 0);
  const listed = ranked.slice(0, ROWS).filter(({ expected }) => expected >= 0.05);
  const footing = zones ? [`${amount(total)} in `, link("list", "zones", "", "all zones")] : ["No forecast has come yet."];
  const links = listed.map(({ name, expected }) => link("zone", name, "row zone", ...cells(titled(name), expected / most, amount(expected))));
  show(byId("zones"), rows(links), ...(isOff ? [] : [element("p", "", ...footing)]));

  const kept = new Set(ranked.map(({ name }) => name));
  for (const [name, { group }] of drawn) {
    if (!kept.has(name) && drawn.delete(name)) layer.removeLayer(group);
  }
  const view = uncovered();
  let labelled = 0;
  for (const zone of ranked) {
    if (!drawn.has(zone.name)) drawn.set(zone.name, draw(zone));
    const { shape, figure, marker } = drawn.get(zone.name);
    shape.setStyle({ fillOpacity: (0.15 * zone.expected) / most });
    figure.textContent = amount(zone.expected);
    const at = zone.expected >= 0.5 && labelled < LABELS && labelPoint(zone, view);
    figure.hidden = !at;
    if (figure.hidden) continue;
    figure.parentNode.dataset.rank = labelled++;
    marker.setLatLng(map.containerPointToLatLng(at));
  }
  tidyLabels();
}

/** A point inside the zone's outline, or the middle of what can be seen of its box. Null if it would be cut off. */
function labelPoint({ name, bounds }, { min, max }) {
  const corners = outlines.has(name) ? [near(...outlines.get(name).inside)] : box(bounds);
  const zone = L.bounds(corners.map((corner) => map.latLngToContainerPoint(corner)));
  const middle = (axis) => (Math.max(zone.min[axis], min[axis]) + Math.min(zone.max[axis], max[axis])) / 2;
  const at = L.point(middle("x"), middle("y"));
  return L.bounds(min.add([45, 12]), max.subtract([45, 12])).contains(at) ? at : null;
}

/** A trained model's regions are numbered, and the cells of the worldwide grid have geohashes for names. */
export const titled = (name) => (/^\d+$/.test(name) || isCell(name) ? `Zone ${name}` : name);
const isCell = (name) => !outlines.size && /^[0-9b-hjkmnp-z]{5}$/.test(name);

function draw({ name, bounds }) {
  const style = { pane: "zones", className: "zone", weight: 1, opacity: 0.16 };
  const shape = outlines.has(name) ? L.geoJSON(outlines.get(name).outline, style) : L.rectangle(box(bounds), style);
  const figure = element("span", "");
  const named = isCell(name) ? [] : [element("span", "name", titled(name))]; // a geohash would only hide vehicles
  const html = Object.assign(link("zone", name, "", ...named, figure), { tabIndex: -1, title: titled(name) });
  const icon = L.divIcon({ className: "count", iconSize: [0, 0], html });
  const marker = L.marker([0, 0], { icon, pane: "counts", keyboard: false });
  return { shape, figure, marker, group: L.layerGroup([shape, marker]).addTo(layer) };
}

function showHorizon() {
  horizonIndex = MINUTES.indexOf(minutesAhead());
  byId("horizon").querySelector(`[value="${horizon()}"]`).checked = true;
  showZones();
}

showHorizon();
addEventListener("horizon", showHorizon);
byId("horizon").addEventListener("change", ({ target }) => setHorizon(target.value));
byId("detail").addEventListener("click", ({ target }) => {
  const button = target.closest(".horizons button");
  if (button) setHorizon(button.value);
});
map.on("moveend", () => latest && showZones());
