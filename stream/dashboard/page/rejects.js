// Why pings were not used, and whose they were.

import { get, repeat } from "./client.js";
import { link, show } from "./rows.js";
import { ago, byId, count, element, note } from "./text.js";

export const popover = byId("reasons").parentNode;

async function showRejects() {
  if (!popover.open) return;
  const { stale, reasons } = await get("api/rejects").catch(() => ({ stale: true, reasons: [] }));
  show(
    byId("reason-list"),
    ...(stale ? [element("p", "warning", "The workers are not reporting, so what they reject now is not known.")] : []),
    ...reasons.map(reason),
    ...(stale || reasons.length ? [] : [note("No ping has been rejected.")]),
  );
}

function reason({ reason, meaning, total, recent, vehicles, example }) {
  const whose = vehicles.flatMap(({ vehicle_id, count: number }, n) => [n ? ", " : "", link("vehicle", vehicle_id, "", vehicle_id), ` (${count(number)})`]);
  const made = element(
    "section",
    "reason",
    element("div", "fact", element("span", "key bad", reason), element("b", "", count(total ?? recent))),
    element("p", "meaning", meaning ?? ""),
    ...(whose.length ? [element("p", "", recent > 1 ? `Of the last ${count(recent)}, most came from ` : "It came from ", ...whose)] : []),
    ...(example ? [element("p", "", `The latest, ${ago(example.age_s)}:`), element("code", "", example.reject.value.slice(0, 240))] : []),
  );
  made.dataset.key = reason;
  return made;
}

popover.addEventListener("toggle", repeat(showRejects, () => 1000));
addEventListener("click", ({ target }) => (target.closest("details") && !target.closest("a")) || (popover.open = false), { capture: true });
