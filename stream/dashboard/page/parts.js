// The pieces that a panel is made of.

import { element, note } from "./text.js";

export const fact = (name, ...value) => element("div", "fact", element("span", "", name), element("b", "", ...value));

export function headline(tone, over, text, ...under) {
  return element("div", `headline ${tone}`, note(over), element("b", "", text), ...under);
}

/** `key` tells it from the other sections, so that an update does not turn one into another. */
export function section(key, title, ...parts) {
  return element("section", key, element("h2", "", title), ...parts);
}
