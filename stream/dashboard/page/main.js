// Asks for frames, hands them to the parts of the page, and keeps track of which trip is chosen.

import { showStreets, showTracks } from "./backdrop.js";
import { showDetail } from "./detail.js";
import { open, update } from "./fleet.js";
import { showList } from "./list.js";
import { fit, isInView, map } from "./map.js";
import { endsOf, placesOf, showMarks } from "./marks.js";
import { showState, showSummary } from "./status.js";
import { byId } from "./text.js";
import { showVehicles, vehicleAt } from "./vehicles.js";
import { setOutlines, showZones } from "./zones.js";

const FRAME_MS = 250;
const TRACKS_MS = 5000;
const PATIENCE_MS = 15_000;

let [since, summary, connected, tracksAt] = [0, null, false, -Infinity];
let chosen = null; // its key, its detail as last shown, and whether to bring it into view and keep it there
let fitted = 0; // how many vehicles the view was fitted to; Infinity once the user has moved it
let wake = () => {};

async function get(path) {
  const address = new URL(path, location.origin + location.pathname); // fetch refuses one that holds a login
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refresh() {
  if (!connected) {
    const setting = await get("setting");
    if (!fitted) fit(setting.nodes, 0.06);
    showStreets(setting);
    setOutlines(setting.outlines);
    [since, summary, connected] = [0, null, true];
  }
  const asked = chosen;
  const frame = await get(`frame?since=${since}&summed_at=${summary?.at ?? -1}&trip=${asked?.key ?? ""}`);
  update(frame);
  since = open.size === frame.count ? frame.version : 0;
  if (open.size > 3 * fitted) showFleet(0.04);
  if (frame.summary) {
    summary = frame.summary;
    showSummary(summary);
    showZones(summary.zones);
  }
  if (chosen && chosen === asked) showChosen(frame.chosen);
  showVehicles(chosen?.detail, frame.open.length + frame.ended.length > 0);
  showList();
  const activity = !summary.workers ? "no_worker" : open.size ? "live" : "empty";
  showState(frame.state === "live" ? activity : frame.state, frame.trouble);
  if (performance.now() - tracksAt > TRACKS_MS) {
    tracksAt = performance.now();
    showTracks(await get("tracks"));
  }
}

function showChosen(detail) {
  if (!detail && chosen.detail?.ending) return; // keep showing a finished trip after the server forgets it
  if (JSON.stringify(detail) === JSON.stringify(chosen.detail)) return;
  if (detail && (chosen.reveal || (chosen.follow && !endsOf(detail).every(isInView)))) fit(placesOf(detail));
  Object.assign(chosen, { detail, reveal: false });
  showMarks(detail);
  showDetail(detail);
}

function showFleet(strays) {
  fit([...open.values()].map(({ lat, lon }) => [lat, lon]), strays);
  fitted = Math.max(fitted, open.size);
}

function choose(key, reveal = false) {
  chosen = key ? { key, reveal, follow: true } : null;
  if (chosen) fitted = Infinity;
  byId("list").hidden = Boolean(chosen);
  byId("chosen").hidden = !chosen;
  byId("detail").replaceChildren();
  showMarks(null);
  if (reveal) scrollTo({ top: 0 });
  wake();
}

function leaveViewAlone() {
  fitted = Infinity;
  if (chosen) chosen.follow = false;
}

map.on("click", ({ containerPoint }) => choose(vehicleAt(containerPoint)?.key));
for (const touch of ["pointerdown", "wheel", "keydown"]) {
  byId("map").addEventListener(touch, leaveViewAlone, { capture: true, passive: true });
}
byId("show-all").addEventListener("click", () => {
  if (chosen) leaveViewAlone();
  showFleet(0);
});
byId("back").addEventListener("click", () => choose(null));
byId("list").addEventListener("click", ({ target }) => target.value && choose(target.value, true));
byId("search").addEventListener("input", () => {
  choose(null);
  showList();
});
byId("search").addEventListener("keydown", ({ key }) => {
  if (key === "Enter") choose((byId("open").firstChild ?? byId("ended").firstChild)?.value, true);
});
addEventListener("click", ({ target }) => target.closest("details") || (byId("reasons").parentNode.open = false));
addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));

for (;;) {
  try {
    await refresh();
  } catch (error) {
    console.warn(error);
    connected = false;
    showState("offline");
  }
  if (connected && chosen && chosen.detail === undefined) continue; // chosen while that frame was on its way
  await new Promise((resolve) => setTimeout((wake = resolve), connected ? FRAME_MS : 1000));
}
