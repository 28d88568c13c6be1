// What the page shows is in its address, so that a link, a reload and Back all work.

const CHOICES = ["vehicle", "site", "zone"];

/** `kind` is one of CHOICES, or "list". */
export const addressOf = (kind, name) => `#${new URLSearchParams({ [kind]: name })}`;

export function current() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const kind = CHOICES.find((choice) => fields.has(choice));
  return kind ? { kind, name: fields.get(kind) } : { kind: "list", name: fields.get("list") ?? "vehicles" };
}

/** Unlike a click on a link, it takes effect at once. */
export function go(kind, name, how = {}) {
  if (location.hash !== addressOf(kind, name)) history.pushState(null, "", addressOf(kind, name));
  dispatchEvent(new CustomEvent("went", { detail: how }));
}
