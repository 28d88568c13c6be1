// Lists of links that stay put while their text changes, and are one Tab stop each.

import { addressOf } from "./address.js";
import { element } from "./text.js";

export function link(kind, name, className, ...children) {
  const made = element("a", className, ...children);
  made.setAttribute("href", addressOf(kind, name));
  return made;
}

export const rows = (links) => element("div", "rows", ...links);

/** As replaceChildren, but nodes are kept where they can be, so that an update spoils no click, selection or focus. */
export function show(parent, ...nodes) {
  const focused = document.activeElement;
  patch(parent, nodes);
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  for (const list of parent.querySelectorAll(".rows")) {
    const stop = list.querySelector(":focus") ?? list.querySelector("[tabindex='0']") ?? list.firstChild;
    for (const row of list.children) if (row.getAttribute("tabindex") !== (row === stop ? "0" : "-1")) row.tabIndex = row === stop ? 0 : -1;
  }
  if (!focused.isConnected) (parent.querySelector(".rows > [tabindex='0']") ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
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
  const row = event.target.closest(".rows > *");
  if (!row) return;
  const { firstChild, lastChild } = row.parentNode;
  const next = { ArrowDown: row.nextSibling ?? row, ArrowUp: row.previousSibling ?? row, Home: firstChild, End: lastChild }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});
addEventListener("focusin", ({ target }) => {
  if (target.matches(".rows > *")) for (const row of target.parentNode.children) row.tabIndex = row === target ? 0 : -1;
});
