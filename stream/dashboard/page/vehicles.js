// Draws the whole fleet on one canvas, and finds the vehicle under the pointer.

import { drawnAt, fleet, isOnMap, toneOf } from "./fleet.js";
import { L, map } from "./map.js";
import { aimOf } from "./marks.js";
import { project } from "./mercator.js";
import { colour, element } from "./text.js";
import { hasEnded } from "./vehicle_panel.js";

const CROWD = 800; // past this many in view, vehicles are dots that move once a frame
const RIPPLE_MS = 2000;
const REACH_PX = 18;
const DOT_PX = 2.5;
const TONES = ["idle", "unknown", "bad", "truth", "later", "next", "soon"];
const COLOURS = Object.fromEntries([...TONES, "ink", "guess"].map((tone) => [tone, colour(tone)]));
const still = matchMedia("(prefers-reduced-motion: reduce)");

const canvas = element("canvas", "vehicles");
const pen = canvas.getContext("2d");
const overlay = L.svgOverlay(canvas, map.getBounds(), { pane: "shadowPane" }).addTo(map); // svgOverlay accepts a canvas too
const label = L.tooltip({ direction: "top", offset: [0, -6] });
const icon = L.divIcon({ className: "badge", iconSize: [24, 24] });
const badge = L.marker([0, 0], { icon, zIndexOffset: 2000, interactive: false, keyboard: false });
let dots = null; // pixels, for a crowd
let inView = [];
let chosen = null;
let picked = null; // the ids of those bound for the chosen place
let zooming = false;
let busyUntil = 0;
let drawnAtMs = 0;
let pending = false;

/** `choice` is the chosen vehicle, site or zone, if there is one. */
export function showVehicles(choice, moved) {
  chosen = choice?.answer;
  picked = chosen && new Set((chosen.vehicles ?? []).map(({ vehicle_id }) => vehicle_id));
  if (moved) busyUntil = performance.now() + RIPPLE_MS;
  redraw();
}

export function vehicleAt({ x, y }) {
  let nearest = null;
  let reach = REACH_PX;
  for (const shown of inView) {
    const apart = Math.hypot(shown.x - x, shown.y - y);
    if (apart >= reach) continue;
    nearest = shown.vehicle;
    reach = apart;
  }
  return nearest;
}

function redraw() {
  if (!pending) requestAnimationFrame(draw);
  pending = true;
}

function draw() {
  pending = false;
  const now = performance.now();
  if (zooming) return;
  if (now - drawnAtMs < 25) return redraw();
  drawnAtMs = now;
  const { x: width, y: height } = map.getSize();
  const { xOf, yOf } = clear(width, height);
  const toScreen = ([x, y]) => [xOf(x), yOf(y)];
  const gliding = inView.length <= CROWD && !still.matches;
  inView = [];
  for (const vehicle of fleet.values()) {
    if (!isOnMap(vehicle, now)) continue;
    const point = gliding ? drawnAt(vehicle, now) : vehicle.point;
    const x = xOf(point[0]);
    const y = yOf(point[1]);
    if (x > -40 && y > -40 && x < width + 40 && y < height + 40) inView.push({ vehicle, x, y, tone: toneOf(vehicle, now) });
  }
  const alpha = chosen ? 0.5 : 1;
  const crowded = inView.length > CROWD;
  if (crowded) drawDots(alpha);
  const arrows = !crowded ? inView : picked?.size ? inView.filter(({ vehicle }) => picked.has(vehicle.id)) : [];
  for (const tone of TONES) {
    Object.assign(pen, { fillStyle: COLOURS[tone], strokeStyle: COLOURS[tone], globalAlpha: alpha, lineWidth: 2 });
    for (const shown of arrows) {
      if (shown.tone !== tone) continue;
      if (picked?.has(shown.vehicle.id)) drawVehicle(shown, toScreen, 1, 10);
      else drawVehicle(shown, toScreen, alpha, width < 500 ? 5 : 6.5);
    }
  }
  if (gliding) drawRipples(toScreen, now);
  const followed = fleet.get(chosen?.vehicle_id);
  if (followed?.point && !hasEnded(chosen)) {
    drawChosen(followed, toScreen(gliding ? drawnAt(followed, now) : followed.point), toScreen);
  } else {
    badge.remove();
  }
  if (!crowded && !still.matches && now < busyUntil) redraw();
}

/** Lays an empty canvas over the view, and returns how a point of the world lands on it. */
function clear(width, height) {
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineCap = pen.lineJoin = "round";
  overlay.setBounds(map.getBounds());
  const world = 256 * 2 ** map.getZoom();
  const { x: left, y: top } = map.getPixelBounds().min;
  const centre = (left + width / 2) / world;
  return { xOf: (x) => (x + Math.round(centre - x)) * world - left, yOf: (y) => y * world - top };
}

/** Sets the pixels itself, which is several times quicker than a canvas call for each vehicle. */
function drawDots(alpha) {
  const { width, height } = canvas;
  if (!width || !height) return;
  if (dots?.width !== width || dots.height !== height) dots = new ImageData(width, height);
  const pixels = new Uint32Array(dots.data.buffer).fill(0);
  const ratio = devicePixelRatio;
  const size = Math.round(DOT_PX * ratio);
  for (const tone of TONES) {
    const channels = COLOURS[tone].match(/\w\w/g).map((hex) => parseInt(hex, 16));
    const [pixel] = new Uint32Array(Uint8Array.of(...channels, 255 * alpha).buffer);
    for (const shown of inView) {
      if (shown.tone !== tone) continue;
      const left = Math.round(shown.x * ratio - size / 2);
      const top = Math.round(shown.y * ratio - size / 2);
      if (left < 0 || top < 0 || left + size > width || top + size > height) continue;
      for (let y = top; y < top + size; y++) for (let x = left; x < left + size; x++) pixels[y * width + x] = pixel;
    }
  }
  pen.putImageData(dots, 0, 0);
}

function line(points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

const isStanding = ({ state }) => state === "between_trips" || state === "arrived";

function drawVehicle({ vehicle, x, y }, toScreen, alpha, size) {
  const { tail, heading } = vehicle;
  pen.globalAlpha = 0.3 * alpha;
  if (!isStanding(vehicle)) line([...tail.map(toScreen), [x, y]]);
  pen.globalAlpha = alpha;
  pen.beginPath();
  if (isStanding(vehicle) || heading == null) pen.arc(x, y, size / 2, 0, 2 * Math.PI);
  else {
    for (const [turn, reach] of [[0, 1], [2.45, 1], [Math.PI, 0.35], [-2.45, 1]]) {
      pen.lineTo(x + reach * size * Math.cos(heading + turn), y + reach * size * Math.sin(heading + turn));
    }
  }
  pen.fill();
}

function drawRipples(toScreen, now) {
  Object.assign(pen, { strokeStyle: COLOURS.truth, lineWidth: 1.5 });
  for (const { vehicle: { point, at, state, eta } } of inView) {
    const age = (now - at) / RIPPLE_MS;
    if (state !== "between_trips" || eta !== null || age >= 1) continue;
    pen.globalAlpha = 0.8 * (1 - age);
    pen.beginPath();
    pen.arc(...toScreen(point), 3 + 14 * age, 0, 2 * Math.PI);
    pen.stroke();
  }
}

function drawChosen(vehicle, here, toScreen) {
  const destination = aimOf(chosen);
  if (destination) {
    Object.assign(pen, { strokeStyle: COLOURS.guess, globalAlpha: 0.9, lineWidth: 2 });
    pen.setLineDash([1, 6]);
    line([toScreen(project(destination.lat, destination.lon)), here]);
    pen.setLineDash([]);
  }
  Object.assign(pen, { strokeStyle: COLOURS.ink, globalAlpha: 1, lineWidth: 3 });
  const behind = chosen.steps.filter(([ts]) => ts < vehicle.ts); // the panel's answer may be newer than the frame
  line([...behind.map(([, lat, lon]) => toScreen(project(lat, lon))), here]);
  badge.setLatLng(map.containerPointToLatLng(here)).addTo(map);
  badge.getElement().classList.toggle("standing", isStanding(vehicle) || vehicle.heading == null);
  badge.getElement().style.setProperty("--heading", `${vehicle.heading ?? 0}rad`);
}

map.on("zoomanim", () => (zooming = true));
map.on("zoomend", () => (zooming = false));
map.on("move moveend resize", redraw);
map.on("mouseout", () => label.remove());
map.on("mousemove", ({ containerPoint, latlng }) => {
  const vehicle = vehicleAt(containerPoint);
  map.getContainer().classList.toggle("pointing", Boolean(vehicle));
  if (vehicle) label.setLatLng(latlng).setContent(element("span", "", vehicle.id)).addTo(map);
  else label.remove();
});
