// An event as a row, with links to its vehicle and its site.

import { link } from "./rows.js";
import { ago, element } from "./text.js";
import { clock } from "./times.js";

const TONES = {
  departed: "later",
  approaching: "soon",
  withdrawn: "unknown",
  late: "bad",
  arrived: "truth",
  skipped: "bad",
  lost: "unknown",
};

export function eventRow({ age_s, event, words }) {
  const { id, type, vehicle_id, site, stop, due_ts } = event;
  const text = element("span", "name key", link("vehicle", vehicle_id, "who", vehicle_id), ` ${words}`);
  if (site) text.append(" ", link("site", site, "where", site));
  if (stop) text.append(" ", element("span", "id", site ? `(${stop})` : stop));
  if (type === "late" && due_ts) text.append(`, due ${clock(due_ts)}`);
  const made = element("div", `row event ${TONES[type]}`, text, element("span", "", ago(age_s)));
  made.dataset.key = id;
  return made;
}
