// Asks for frames and for whatever is chosen, hands them to the parts of the page, and looks after the view and the focus.

import { addressOf, current, go, goBack, previous } from "./address.js";
import { showStreets, showTracks } from "./backdrop.js";
import { get, getChosen, repeat } from "./client.js";
import { showDetail, titleOf } from "./detail.js";
import { fleet, isOnMap, setTimeoutS, update } from "./fleet.js";
import { setTab, showList, tab } from "./list.js";
import { fit, isInView, map, withoutStrays } from "./map.js";
import { endsOf, markedBy, placesOf, showMarks } from "./marks.js";
import { popover } from "./rejects.js";
import "./sites.js";
import { showState, showSummary } from "./status.js";
import { byId } from "./text.js";
import { showVehicles, vehicleAt } from "./vehicles.js";
import { minutesAhead, setOutlines, showZones, zoneAt } from "./zones.js";

const [BUSY_MS, CALM_MS, SLOW_MS, TRACKS_MS, DOUBLE_CLICK_MS] = [80, 250, 1000, 5000, 350];
const EVENTS = 6;

let [since, summary, connected, moved] = [0, null, false, false];
let chosen = null; // its kind and name, the API's answer, and whether to bring it into view and keep it there
let fitted = 0; // how many vehicles the view was fitted to; Infinity once the user has moved it
let [address, cameFrom] = [null, null]; // the focus returns to the link to `cameFrom`, once that is on the page
let [clicked, listedAt] = [0, 0];

async function refresh() {
  const [size, erasures] = [fleet.size, summary?.erasures];
  try {
    if (!connected) {
      const setting = await get("setting");
      if (!fitted) fit(setting.nodes, 0.06);
      showStreets(setting);
      setOutlines(setting.outlines);
      setTimeoutS(setting.timeout_s);
      [since, summary, connected] = [0, null, true];
    }
    const frame = await get("frame", { since, summed_at: summary?.at ?? -1 });
    update(frame);
    since = fleet.size === frame.count ? frame.version : 0;
    if (fleet.size > 3 * fitted) showFleet(0.04);
    if (frame.summary) {
      summary = frame.summary;
      showSummary(summary);
      showZones(summary.has_forecast ? summary.zones : null);
      if (summary.erasures !== erasures) wakeTracks();
    }
    showState(frame.state === "live" && !fleet.size ? "empty" : frame.state, frame.trouble);
    moved = frame.rows.length > 0;
    if (moved) showVehicles(chosen, true);
  } catch (error) {
    console.warn(error);
    connected = false;
    showState("offline");
  }
  if (fleet.size !== size || performance.now() - listedAt > SLOW_MS) { // the fleet ages even if nothing has come
    listedAt = performance.now();
    showVehicles(chosen, false);
    showList();
  }
  returnFocus();
}

async function refreshChosen() {
  const asked = chosen;
  if (!asked || asked.waiting) return;
  const { kind, name } = Object.assign(asked, { waiting: true });
  const answering = getChosen(kind, name, queryFor(asked));
  if (kind !== "zone" && !(performance.now() - asked.eventsAt < SLOW_MS)) {
    asked.eventsAt = performance.now();
    get("api/events", { [kind]: name, limit: EVENTS }).then(({ events }) => (asked.events = events), console.warn);
  }
  try {
    Object.assign(asked, { answer: await answering, answeredAt: performance.now() });
  } finally {
    asked.waiting = false;
    if (asked === chosen) showChosen();
  }
}

function queryFor({ kind, trip }) {
  if (kind === "zone") return { horizon_s: 60 * minutesAhead() };
  return trip && { trip };
}

async function refreshTracks() {
  const erasures = summary?.erasures;
  showTracks(await get("tracks"), erasures);
}

function showChosen() {
  const { answer } = chosen;
  showDetail(chosen);
  returnFocus();
  const marked = markedBy(answer);
  if (marked === chosen.marked) return;
  if (answer) chosen.follow ??= endsOf(answer).every(isInView);
  if (answer && (chosen.reveal || (chosen.follow && !endsOf(answer).every(isInView)))) fit(placesOf(answer));
  Object.assign(chosen, { marked, reveal: chosen.reveal && !answer });
  showMarks(answer);
  showVehicles(chosen, false);
}

function showFleet(strays) {
  const now = performance.now();
  fit(withoutStrays([...fleet.values()].filter((vehicle) => isOnMap(vehicle, now)).map(({ lat, lon }) => [lat, lon])), strays);
  fitted = Math.max(fitted, fleet.size);
}

/** Shows what the address names. Something chosen on the map is in view already, and a return has its own `view`. */
function arrive({ onMap = false, keepFocus = false, view = null } = {}) {
  const { kind, name, trip } = current();
  const left = chosen && address;
  address = addressOf(current());
  chosen = kind === "list" ? null : { kind, name, trip, reveal: !onMap && !view, follow: view ? null : true };
  refreshChosen().catch(console.warn); // first, so that the server answers while the page is rearranged
  byId("list").hidden = Boolean(chosen);
  byId("chosen").hidden = !chosen;
  document.title = chosen ? `${name} · boundfor` : "boundfor";
  showMarks(null);
  if (view) map.setView(view.centre, view.zoom, { animate: false });
  setTab(chosen ? tab : name);
  cameFrom = keepFocus ? null : left && { address: left, until: performance.now() + 2 * SLOW_MS };
  if (chosen) {
    fitted = Infinity;
    showWayBack(previous() ?? { kind: "list", name: tab });
    showDetail(chosen);
    if (!onMap) byId("chosen").focus({ preventScroll: true });
    byId("chosen").parentNode.scrollTo({ top: 0 });
    scrollTo({ top: 0 });
  } else if (cameFrom) byId("list").focus({ preventScroll: true });
  returnFocus();
}

function showWayBack(target) {
  byId("back").setAttribute("href", addressOf(target));
  const list = target.name === "late" ? "late stops" : target.name;
  byId("back").textContent = target.kind === "list" ? `‹ All ${list}` : `‹ ${titleOf(target)}`;
}

function returnFocus() {
  if (!cameFrom || performance.now() > cameFrom.until || !document.activeElement.matches("#list, #chosen")) return;
  const links = [...document.activeElement.querySelectorAll(".rows a")];
  links.find(({ hash }) => hash === cameFrom.address)?.focus();
}

function leaveViewAlone() {
  fitted = Infinity;
  if (chosen) chosen.follow = false;
}

/** The first click of a double click must not change the choice, so a click that would has to wait. */
function clickMap({ containerPoint, latlng, originalEvent: { target, detail } }) {
  clearTimeout(clicked);
  if (detail > 1 || target.closest(".pin, a")) return;
  const vehicle = vehicleAt(containerPoint);
  const zone = chosen?.kind === "vehicle" ? null : zoneAt(latlng);
  const choice = vehicle ? { kind: "vehicle", name: vehicle.id } : zone && { kind: "zone", name: zone };
  if (choice) clicked = setTimeout(() => go(choice, { onMap: true }), vehicle && !chosen ? 0 : DOUBLE_CLICK_MS);
}

/** Closes the nearest thing. */
function escape(event) {
  const search = byId("search");
  event.preventDefault(); // a browser would also empty the search
  if (popover.open) {
    popover.open = false;
    popover.firstElementChild.focus();
  } else if (chosen) goBack({ kind: "list", name: tab });
  else if (search.value) {
    search.value = "";
    search.focus();
    setTab(tab);
  }
}

map.on("click", clickMap);
map.on("dblclick", () => clearTimeout(clicked));
for (const touch of ["pointerdown", "wheel", "keydown"]) {
  byId("map").addEventListener(touch, leaveViewAlone, { capture: true, passive: true });
}
byId("show-all").addEventListener("click", () => {
  if (chosen) leaveViewAlone();
  showFleet(0);
});
addEventListener("keydown", (event) => event.key === "Escape" && escape(event));
addEventListener("horizon", () => {
  showList();
  if (chosen?.kind === "zone") refreshChosen().catch(console.warn);
});
addEventListener("went", ({ detail }) => arrive(detail));

repeat(refreshChosen, () => (connected && chosen?.kind === "vehicle" ? CALM_MS : SLOW_MS));
repeat(refresh, () => (!connected ? SLOW_MS : moved ? BUSY_MS : CALM_MS));
const wakeTracks = repeat(refreshTracks, () => TRACKS_MS);
arrive();
