// The vehicle, site or zone that the address names: asking about it, and showing the answer in the panel and on the map.

import { addressOf, current, previous } from "./address.js";
import { get, getChosen } from "./client.js";
import { showDetail, titleOf } from "./detail.js";
import { returnFocusTo, tryToReturnFocus } from "./focus.js";
import { setTab, tab } from "./list.js";
import { fit, isInView, map } from "./map.js";
import { endsOf, markedBy, placesOf, showMarks } from "./marks.js";
import { byId } from "./text.js";
import { showVehicles } from "./vehicles.js";
import { leaveViewAlone } from "./view.js";
import { minutesAhead } from "./zones.js";

const EVENTS = 6;
const EVENTS_MS = 1000;

/**
 * Null while a list is shown. Beside its `kind`, `name` and `trip`, it has the API's `answer` and `events`,
 * `reveal` until it has been brought into view, and `follow` while it is to be kept there.
 */
export let chosen = null;

/** Shows what the address names. Something chosen on the map is in view already, and a return has its own `view`. */
export function showAddress({ onMap = false, keepFocus = false, view = null } = {}) {
  const { kind, name, trip } = current();
  const leftAddress = chosen && !keepFocus ? addressOf(chosen) : null;
  chosen = kind === "list" ? null : { kind, name, trip, reveal: !onMap && !view, follow: view ? null : true };
  refreshChosen().catch(console.warn); // first, so that the server answers while the page is rearranged
  document.body.dataset.chosen = kind;
  document.title = chosen ? `${name} · boundfor` : "boundfor";
  byId("list").hidden = Boolean(chosen);
  byId("chosen").hidden = !chosen;
  showMarks(null);
  if (view) map.setView(view.centre, view.zoom, { animate: false });
  setTab(chosen ? tab : name);
  if (chosen) openPanel(onMap);
  else if (leftAddress) byId("list").focus({ preventScroll: true });
  returnFocusTo(leftAddress);
  tryToReturnFocus();
}

export function stopFollowing() {
  leaveViewAlone();
  if (chosen) chosen.follow = false;
}

export async function refreshChosen() {
  const asked = chosen;
  if (!asked || asked.isWaiting) return;
  asked.isWaiting = true;
  const answering = getChosen(asked.kind, asked.name, queryFor(asked));
  refreshEvents(asked).catch(console.warn);
  try {
    asked.answer = await answering;
    asked.answeredAt = performance.now();
  } finally {
    asked.isWaiting = false;
    if (asked === chosen) showAnswer();
  }
}

function queryFor({ kind, trip }) {
  if (kind === "zone") return { horizon_s: 60 * minutesAhead() };
  return trip && { trip };
}

async function refreshEvents(asked) {
  if (asked.kind === "zone" || performance.now() - asked.eventsAt < EVENTS_MS) return;
  asked.eventsAt = performance.now();
  const { events } = await get("api/events", { [asked.kind]: asked.name, limit: EVENTS });
  asked.events = events;
}

function openPanel(isChosenOnMap) {
  leaveViewAlone();
  showWayBack(previous() ?? { kind: "list", name: tab });
  showDetail(chosen);
  if (!isChosenOnMap) byId("chosen").focus({ preventScroll: true });
  byId("chosen").parentNode.scrollTo({ top: 0 });
  scrollTo({ top: 0 });
}

function showWayBack(target) {
  const list = target.name === "late" ? "late stops" : target.name;
  byId("back").setAttribute("href", addressOf(target));
  byId("back").textContent = target.kind === "list" ? `‹ All ${list}` : `‹ ${titleOf(target)}`;
}

function showAnswer() {
  const { answer } = chosen;
  showDetail(chosen);
  tryToReturnFocus();
  const marked = markedBy(answer);
  if (marked === chosen.marked) return;
  chosen.marked = marked;
  if (answer) keepInView(answer);
  showMarks(answer);
  showVehicles(chosen, false);
}

/** After a return, it is followed only if the view that was left has it. */
function keepInView(answer) {
  const isSeen = endsOf(answer).every(isInView);
  chosen.follow ??= isSeen;
  if (chosen.reveal || (chosen.follow && !isSeen)) fit(placesOf(answer));
  chosen.reveal = false;
}
