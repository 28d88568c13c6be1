// Lists of links that stay put while their text changes, and are one Tab stop each.

import { addressOf } from "./address.js";
import { element } from "./text.js";

export function link(kind, name, className, ...children) {
  const made = element("a", className, ...children);
  made.setAttribute("href", addressOf({ kind, name }));
  return made;
}

/** Each item is a link, or holds any number of them. */
export const rows = (items) => element("div", "rows", ...items);

const linksOf = (list) => [...list.querySelectorAll("a")];

/** As replaceChildren, but nodes are kept where they can be, so that an update spoils no click, selection or focus. */
export function show(parent, ...nodes) {
  const focused = document.activeElement;
  patch(parent, nodes);
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  for (const list of parent.querySelectorAll(".rows")) {
    const stop = list.querySelector(":focus") ?? list.querySelector("[tabindex='0']") ?? list.querySelector("a");
    setTabStop(list, stop);
  }
  if (focused.isConnected) return;
  const nearest = parent.querySelector(".rows [tabindex='0']") ?? parent.closest("[tabindex]");
  nearest?.focus({ preventScroll: true });
}

function setTabStop(list, stop) {
  for (const each of linksOf(list)) {
    const index = each === stop ? "0" : "-1";
    if (each.getAttribute("tabindex") !== index) each.setAttribute("tabindex", index);
  }
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("href") ?? node.classList?.[0] ?? ""}`;

function patch(parent, nodes) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const kept = nodes.map((node) => spare.get(keyOf(node))?.shift() ?? node);
  for (const node of [...spare.values()].flat()) node.remove();
  kept.forEach((old, place) => {
    if (old !== nodes[place]) copy(nodes[place], old);
    if (parent.childNodes[place] !== old) parent.insertBefore(old, parent.childNodes[place] ?? null);
  });
}

function copy(from, to) {
  if (from.isEqualNode(to)) return;
  if (from.nodeType === Node.TEXT_NODE) return void (to.data = from.data);
  for (const { name, value } of from.attributes) {
    if (name === "style") to.style.cssText = value; // the page's security policy forbids the attribute
    else if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
  patch(to, [...from.childNodes]);
}

addEventListener("keydown", (event) => {
  if (!event.target.matches(".rows a")) return;
  const links = linksOf(event.target.closest(".rows"));
  const place = links.indexOf(event.target);
  const next = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: links.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  links[next]?.focus();
});
addEventListener("focusin", ({ target }) => {
  if (target.matches(".rows a")) setTabStop(target.closest(".rows"), target);
});
