// What lies under the fleet: the bundle's streets and the tracks seen elsewhere, or street tiles if asked for.

import { L, map, project } from "./map.js";
import { byId, colour } from "./text.js";

const SHARPNESS = Math.max(1.5, devicePixelRatio); // between whole zooms, tiles are stretched
const REPAINT_MS = 120_000;
const GRADES = [
  { busiest: 1, width: 0.6, alpha: 0.26 },
  { busiest: 0.55, width: 0.8, alpha: 0.36 },
  { busiest: 0.25, width: 1.1, alpha: 0.48 },
  { busiest: 0.08, width: 1.5, alpha: 0.6 },
];

/** Draws `strokes`, each with its width, its alpha and its segments as [x1, y1, x2, y2]. */
const Lines = L.GridLayer.extend({
  strokes: [],

  createTile(coords, done) {
    const tile = Object.assign(document.createElement("canvas"), { coords });
    this.paintSoon(tile, () => done(null, tile));
    return tile;
  },

  paintSoon(tile, done) {
    setTimeout(() => { // one at a time, so that the page goes on answering
      if (tile.isConnected && this.strokes.some(({ segments }) => segments.length)) this.paint(tile, tile.coords);
      else tile.width = 1;
      done?.();
    });
  },

  paint(tile, { x, y, z }) {
    const size = (tile.width = tile.height = Math.round(512 * SHARPNESS));
    const pen = tile.getContext("2d");
    const scale = 2 ** (z - 1);
    const misses = (a, b) => Math.max(a, b) < -0.01 || Math.min(a, b) > 1.01;
    Object.assign(pen, { strokeStyle: colour("street"), lineCap: z < 14 ? "butt" : "round" }); // round is far slower
    for (const { width, alpha, segments } of this.strokes) {
      pen.beginPath();
      for (const [x1, y1, x2, y2] of segments) {
        if (misses(x1 * scale - x, x2 * scale - x) || misses(y1 * scale - y, y2 * scale - y)) continue;
        pen.moveTo((x1 * scale - x) * size, (y1 * scale - y) * size);
        pen.lineTo((x2 * scale - x) * size, (y2 * scale - y) * size);
      }
      Object.assign(pen, { globalAlpha: alpha, lineWidth: width * SHARPNESS * 1.4 ** (Math.max(z, 12.5) - 13) });
      pen.stroke();
    }
  },

  show(strokes) {
    this.strokes = strokes;
    for (const tile of this.getContainer().querySelectorAll("canvas")) this.paintSoon(tile); // in place: redraw() would blink
  },
});

const streets = new Lines({ tileSize: 512 }).addTo(map);
const seen = new Lines({ tileSize: 512 }).addTo(map);
const short = ([x1, , x2]) => Math.abs(x2 - x1) < 0.5; // false for a segment that crosses the 180th meridian
let tileLayer = null;
let drawn = { points: 0, at: 0 };

export function showStreets({ nodes, edges, tiles }) {
  tileLayer?.remove();
  tileLayer = tiles && L.tileLayer(tiles.url, { className: "tiles", referrerPolicy: "origin" }).addTo(map);
  byId("credit").textContent = tiles?.credit ?? "";
  const points = smoothed(nodes.map(([lat, lon]) => project(lat, lon)), edges);
  const ranked = tiles ? [] : edges.toSorted((a, b) => b[2] - a[2]);
  const segments = ranked.map(([from, to]) => [...points[from], ...points[to]]).filter(short);
  const graded = (grade, n) => segments.slice(segments.length * (GRADES[n + 1]?.busiest ?? 0), segments.length * grade.busiest);
  streets.show(GRADES.map((grade, n) => ({ ...grade, segments: graded(grade, n) })));
}

export function showTracks(tracks) {
  const points = tracks.reduce((sum, track) => sum + track.length, 0);
  const change = Math.abs(points - drawn.points); // painting is slow, so a small one waits
  if (tileLayer || !change || (change < drawn.points / 5 && performance.now() - drawn.at < REPAINT_MS)) return;
  drawn = { points, at: performance.now() };
  const lines = tracks.map((track) => track.map(([lat, lon]) => project(lat, lon)));
  const segments = lines.flatMap((line) => line.slice(1).map((point, n) => [...line[n], ...point])).filter(short);
  seen.show([{ width: 0.8, alpha: 0.3, segments }]);
}

/** The streets were learned on a grid. Pulling each node towards its busiest neighbours smooths the staircases. */
function smoothed(points, edges) {
  for (let pass = 0; pass < 3; pass++) {
    const pulls = points.map(() => [0, 0, 0]);
    for (const [from, to, trips] of edges) {
      const [dx, dy] = [points[to][0] - points[from][0], points[to][1] - points[from][1]];
      if (Math.abs(dx) > 0.5) continue;
      for (const [pull, sign] of [[pulls[from], 1], [pulls[to], -1]]) {
        pull[0] += sign * trips * dx;
        pull[1] += sign * trips * dy;
        pull[2] += 2 * trips;
      }
    }
    points = points.map(([x, y], n) => [x + pulls[n][0] / (pulls[n][2] || 1), y + pulls[n][1] / (pulls[n][2] || 1)]);
  }
  return points;
}
