// Asks for frames and hands them to the parts of the page, and listens to the map and the Escape key.

import { go, goBack } from "./address.js";
import { showStreets, showTracks } from "./backdrop.js";
import { chosen, refreshChosen, showAddress, stopFollowing } from "./choice.js";
import { get, repeat } from "./client.js";
import { fleet, setTimeoutS, update } from "./fleet.js";
import { tryToReturnFocus } from "./focus.js";
import { setTab, showList, tab } from "./list.js";
import { map } from "./map.js";
import { popover } from "./rejects.js";
import "./sites.js";
import { showState, showSummary } from "./status.js";
import { byId } from "./text.js";
import { showVehicles, vehicleAt } from "./vehicles.js";
import { followFleet, showFleet, showStreetsFirst } from "./view.js";
import { setOutlines, showZones, zoneAt } from "./zones.js";

// The pauses between requests.
const BUSY_MS = 80;
const CALM_MS = 250;
const SLOW_MS = 1000;
const TRACKS_MS = 5000;
const DOUBLE_CLICK_MS = 350;

let isConnected = false;
let version = 0; // of the page's copy of the fleet
let summary = null;
let hasMoved = false; // any vehicle, in the last frame
let listedAt = 0;
let pendingClick = 0;

async function refresh() {
  const sizeBefore = fleet.size;
  try {
    if (!isConnected) await connect();
    showFrame(await get("frame", { since: version, summed_at: summary?.at ?? -1 }));
  } catch (error) {
    console.warn(error);
    isConnected = false;
    showState("offline");
  }
  if (fleet.size !== sizeBefore || performance.now() - listedAt > SLOW_MS) { // the fleet ages even if nothing has come
    listedAt = performance.now();
    showVehicles(chosen, false);
    showList();
  }
  tryToReturnFocus();
}

async function connect() {
  const setting = await get("setting");
  showStreetsFirst(setting.nodes);
  showStreets(setting);
  setOutlines(setting.outlines);
  setTimeoutS(setting.timeout_s);
  version = 0;
  summary = null;
  isConnected = true;
}

function showFrame(frame) {
  update(frame);
  version = fleet.size === frame.count ? frame.version : 0;
  followFleet();
  if (frame.summary) {
    if (frame.summary.erasures !== summary?.erasures) wakeTracks();
    summary = frame.summary;
    showSummary(summary);
    showZones(summary.has_forecast ? summary.zones : null);
  }
  showState(frame.state === "live" && !fleet.size ? "empty" : frame.state, frame.trouble);
  hasMoved = frame.rows.length > 0;
  if (hasMoved) showVehicles(chosen, true);
}

function framePauseMs() {
  if (!isConnected) return SLOW_MS;
  return hasMoved ? BUSY_MS : CALM_MS;
}

async function refreshTracks() {
  const erasures = summary?.erasures;
  showTracks(await get("tracks"), erasures);
}

/** The first click of a double click must not change the choice, so a click that would has to wait. */
function clickMap({ containerPoint, latlng, originalEvent: { target, detail: clicks } }) {
  clearTimeout(pendingClick);
  if (clicks > 1 || target.closest(".pin, a")) return;
  const vehicle = vehicleAt(containerPoint);
  const zone = chosen?.kind === "vehicle" ? null : zoneAt(latlng);
  if (!vehicle && !zone) return;
  const choice = vehicle ? { kind: "vehicle", name: vehicle.id } : { kind: "zone", name: zone };
  pendingClick = setTimeout(() => go(choice, { onMap: true }), vehicle && !chosen ? 0 : DOUBLE_CLICK_MS);
}

/** Closes the nearest thing. */
function escape(event) {
  const search = byId("search");
  event.preventDefault(); // a browser would also empty the search
  if (popover.open) {
    popover.open = false;
    popover.firstElementChild.focus();
  } else if (chosen) {
    goBack({ kind: "list", name: tab });
  } else if (search.value) {
    search.value = "";
    search.focus();
    setTab(tab);
  }
}

map.on("click", clickMap);
map.on("dblclick", () => clearTimeout(pendingClick));
for (const touch of ["pointerdown", "wheel", "keydown"]) {
  byId("map").addEventListener(touch, stopFollowing, { capture: true, passive: true });
}
byId("show-all").addEventListener("click", () => {
  if (chosen) stopFollowing();
  showFleet();
});
addEventListener("keydown", (event) => event.key === "Escape" && escape(event));
addEventListener("horizon", () => {
  showList();
  if (chosen?.kind === "zone") refreshChosen().catch(console.warn);
});
addEventListener("went", ({ detail }) => showAddress(detail));

repeat(refreshChosen, () => (isConnected && chosen?.kind === "vehicle" ? CALM_MS : SLOW_MS));
repeat(refresh, framePauseMs);
const wakeTracks = repeat(refreshTracks, () => TRACKS_MS);
showAddress();
