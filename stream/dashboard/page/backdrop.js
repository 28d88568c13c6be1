// What lies under the fleet: the bundle's streets and the tracks seen elsewhere, or street tiles if asked for.

import { L, map } from "./map.js";
import { byId, colour, element } from "./text.js";

const MARGIN_PX = 160; // painted beyond the view, so that a drag does not uncover a bare edge
const REPAINT_MS = 120_000;
const COLOURS = { ground: colour("ground"), ink: colour("street") };

// One opaque picture at the view's own scale costs a browser far less in every frame than stretched tiles do.
const canvas = element("canvas", "backdrop");
const screen = canvas.getContext("bitmaprenderer", { alpha: false });
const overlay = L.svgOverlay(canvas, map.getBounds(), { pane: "tilePane" });
const painter = new Worker(new URL("page/painter.js", location.origin + location.pathname), { type: "module" });
let painting = null; // the bounds of the picture that has been asked for
let outdated = false;
let tileLayer = null;
let drawn = { points: 0, at: 0 };

export function showStreets({ nodes, edges, tiles }) {
  tileLayer?.remove();
  tileLayer = tiles && L.tileLayer(tiles.url, { className: "tiles", referrerPolicy: "origin" }).addTo(map);
  byId("credit").textContent = tiles?.credit ?? "";
  if (tiles) return overlay.remove();
  painter.postMessage({ streets: { nodes, edges } });
  repaint();
}

/** Painting is slow, so a small change waits, unless a vehicle has been erased since the last time. */
export function showTracks(tracks, erasures) {
  const points = tracks.reduce((sum, track) => sum + track.length, 0);
  const change = Math.abs(points - drawn.points);
  const canWait = !change || (change < drawn.points / 5 && performance.now() - drawn.at < REPAINT_MS);
  if (tileLayer || (canWait && erasures === drawn.erasures)) return;
  drawn = { points, erasures, at: performance.now() };
  painter.postMessage({ tracks });
  repaint();
}

function repaint() {
  outdated = Boolean(painting);
  if (painting || tileLayer) return;
  const corner = map.getPixelBounds().min.subtract([MARGIN_PX, MARGIN_PX]);
  const size = map.getSize().add([2 * MARGIN_PX, 2 * MARGIN_PX]);
  painting = L.latLngBounds(map.unproject(corner), map.unproject(corner.add(size)));
  const view = { left: corner.x, top: corner.y, width: size.x, height: size.y, zoom: map.getZoom() };
  painter.postMessage({ view: { ...view, ...COLOURS, sharpness: devicePixelRatio } });
}

painter.addEventListener("message", ({ data: picture }) => {
  if (!tileLayer) {
    screen.transferFromImageBitmap(picture);
    overlay.setBounds(painting).addTo(map);
  }
  painting = null;
  if (outdated) repaint();
});
map.on("drag", repaint);
map.on("moveend", () => requestAnimationFrame(() => setTimeout(repaint))); // once what moved the view has been shown
