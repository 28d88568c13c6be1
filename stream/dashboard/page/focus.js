// Returns the keyboard's focus to the link that was followed, once that link is on the page again.

const PATIENCE_MS = 2000;

let wanted = null; // the link's address, and until when to look for it

/** With no address, it stops looking. */
export function returnFocusTo(address) {
  wanted = address && { address, until: performance.now() + PATIENCE_MS };
}

/** Does nothing if the user has moved the focus since. */
export function tryToReturnFocus() {
  if (!wanted || performance.now() > wanted.until || !document.activeElement.matches("#list, #chosen")) return;
  const links = [...document.activeElement.querySelectorAll(".rows a")];
  links.find(({ hash }) => hash === wanted.address)?.focus();
}
