// Why pings were not used, and whose they were.

import { get, repeat } from "./client.js";
import { link, rows, show } from "./rows.js";
import { trouble } from "./status.js";
import { ago, byId, count, element, note } from "./text.js";

export const popover = byId("reasons").parentNode;

const EXAMPLE_LENGTH = 240;

let latest = { stale: false, reasons: [] };

async function showRejects() {
  if (!popover.open) return;
  latest = await get("api/rejects").catch(() => ({ ...latest, stale: true }));
  const { stale, reasons } = latest;
  const warning = trouble() ?? (stale ? "Some workers are not reporting, so there may be others." : null);
  const parts = reasons.map(reasonSection);
  if (warning) parts.unshift(element("p", "warning", warning));
  show(byId("reason-list"), ...(parts.length ? parts : [note("No ping has been rejected.")]));
}

function reasonSection({ reason, heading, meaning, total, recent, vehicles, example }) {
  const title = element("div", "fact", element("span", "key bad", heading), element("b", "", count(total ?? recent)));
  const made = element("section", "reason", title);
  made.dataset.key = reason;
  if (!heading.startsWith("The field")) made.append(element("p", "meaning", meaning ?? "")); // that heading says it all
  if (vehicles.length) {
    const from = vehicles.length === 1 ? "one vehicle" : `${count(vehicles.length)} vehicles`;
    made.append(note(total > recent ? `The last ${count(recent)} came from ${from}:` : `From ${from}:`));
    made.append(rows(vehicles.map(culprit)));
  }
  if (example) {
    const { value, detail } = example.reject;
    made.append(note(`The latest “${reason}”, ${ago(example.age_s)}: ${detail ?? ""}`));
    made.append(element("code", "", value.slice(0, EXAMPLE_LENGTH)));
  }
  return made;
}

const culprit = ({ vehicle_id, count: number }) => link("vehicle", vehicle_id, "", `${vehicle_id} (${count(number)})`);

function closeIfLeft({ target }) {
  if (!target.closest("details") || target.closest("a")) popover.open = false;
}

popover.addEventListener("toggle", repeat(showRejects, () => 1000));
addEventListener("click", closeIfLeft, { capture: true });
