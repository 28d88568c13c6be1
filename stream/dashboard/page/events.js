// An event as a row.

import { link } from "./rows.js";
import { ago, clock, duration, element } from "./text.js";

const WORDS = {
  departed: ({ site }) => ["later", site ? `left ${site}` : "set off"],
  approaching: ({ site, eta_s }) => ["soon", `was ${duration(eta_s ?? 0)} from ${site ?? "its destination"}`],
  withdrawn: ({ site }) => ["unknown", `turned away from ${site ?? "its destination"}`],
  late: ({ site, due_ts }) => ["bad", `will be late${site ? ` at ${site}` : ""}${due_ts ? `, due at ${clock(due_ts)}` : ""}`],
  arrived: ({ site }) => ["truth", site ? `arrived at ${site}` : "arrived"],
  skipped: ({ site, stop }) => ["bad", `left out ${site ?? stop ?? "a stop"}`],
  lost: () => ["unknown", "fell silent on its way"],
};

export function eventRow({ age_s, event }) {
  const [tone, words] = WORDS[event.type](event);
  const text = element("span", "name key", element("b", "", event.vehicle_id), ` ${words}`);
  const made = link("vehicle", event.vehicle_id, `row event ${tone}`, text, element("span", "", ago(age_s)));
  made.dataset.key = event.id;
  return made;
}
