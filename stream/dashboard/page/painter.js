// Paints the backdrop. It runs as a Web Worker, since one picture of a city takes as long as several frames.

import { project } from "./mercator.js";

const GRADES = [
  { busiest: 1, width: 0.6, alpha: 0.26 },
  { busiest: 0.55, width: 0.8, alpha: 0.36 },
  { busiest: 0.25, width: 1.1, alpha: 0.48 },
  { busiest: 0.08, width: 1.5, alpha: 0.6 },
];

const canvas = new OffscreenCanvas(1, 1);
const pen = canvas.getContext("2d");
const strokes = { streets: [], tracks: [] }; // each with its width, its alpha and its segments as [x1, y1, x2, y2]
const short = ([x1, , x2]) => Math.abs(x2 - x1) < 0.5; // false for a segment that crosses the 180th meridian

addEventListener("message", ({ data: { streets, tracks, view } }) => {
  if (streets) strokes.streets = graded(streets);
  if (tracks) strokes.tracks = [{ width: 0.8, alpha: 0.3, segments: segmentsOf(tracks) }];
  if (!view) return;
  const picture = paint(view);
  postMessage(picture, [picture]);
});

function paint({ left, top, width, height, zoom, sharpness, ground, ink }) {
  const world = 256 * 2 ** zoom;
  const centre = (left + width / 2) / world;
  const misses = (a, b, size) => Math.max(a, b) < -5 || Math.min(a, b) > size + 5;
  [canvas.width, canvas.height] = [width, height].map((side) => Math.max(1, Math.round(side * sharpness)));
  pen.scale(sharpness, sharpness);
  Object.assign(pen, { fillStyle: ground, strokeStyle: ink, lineCap: zoom < 13.5 ? "butt" : "round" }); // round is far slower
  pen.fillRect(0, 0, width, height);
  for (const stroke of [...strokes.streets, ...strokes.tracks]) {
    pen.beginPath();
    for (const segment of stroke.segments) {
      const shift = Math.round(centre - segment[0]) * world - left; // to the copy of the world that is in view
      const x1 = segment[0] * world + shift, y1 = segment[1] * world - top;
      const x2 = segment[2] * world + shift, y2 = segment[3] * world - top;
      if (misses(x1, x2, width) || misses(y1, y2, height)) continue;
      pen.moveTo(x1, y1);
      pen.lineTo(x2, y2);
    }
    Object.assign(pen, { globalAlpha: stroke.alpha, lineWidth: stroke.width * 1.4 ** (Math.max(zoom, 12.5) - 13) });
    pen.stroke();
  }
  return canvas.transferToImageBitmap();
}

function graded({ nodes, edges }) {
  const points = smoothed(nodes.map(([lat, lon]) => project(lat, lon)), edges);
  const segments = edges.toSorted((a, b) => b[2] - a[2]).map(([from, to]) => [...points[from], ...points[to]]).filter(short);
  const part = (grade, n) => segments.slice(segments.length * (GRADES[n + 1]?.busiest ?? 0), segments.length * grade.busiest);
  return GRADES.map((grade, n) => ({ ...grade, segments: part(grade, n) }));
}

function segmentsOf(tracks) {
  const lines = tracks.map((track) => track.map(([lat, lon]) => project(lat, lon)));
  return lines.flatMap((line) => line.slice(1).map((point, n) => [...line[n], ...point])).filter(short);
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
