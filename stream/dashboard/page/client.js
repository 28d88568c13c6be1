// Asking the dashboard's server.

const PATIENCE_MS = 15_000;
const EARLY_MS = 1000;
let early = null;

/** Null if the server knows no such thing. */
export async function get(path, query = {}) {
  const address = new URL(path, location.origin + location.pathname); // fetch refuses one that holds a login
  for (const [name, value] of Object.entries(query)) address.searchParams.set(name, value);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

/** A vehicle, a site or a zone. A browser would tidy a name of . or .. out of the path. */
const getOne = (kind, name, query = {}) =>
  /^\.+$/.test(name) ? get(`api/${kind}s/`, { ...query, name }) : get(`api/${kind}s/${encodeURIComponent(name)}`, query);

/** Asks for what is about to be chosen. `getChosen` uses that answer once, if it is still fresh. */
export function prefetch(kind, name) {
  early = { kind, name, until: performance.now() + EARLY_MS, answer: getOne(kind, name) };
  early.answer.catch(console.warn);
}

export function getChosen(kind, name, query) {
  const asked = early;
  early = null;
  const isFresh = asked?.kind === kind && asked.name === name && performance.now() < asked.until;
  return isFresh && !query ? asked.answer : getOne(kind, name, query);
}

/** Runs `step` again and again, `pauseMs()` apart and never two at once. Returns a function that cuts the pause short. */
export function repeat(step, pauseMs) {
  let woken = false;
  let wake = () => {};
  (async () => {
    for (await null; ; ) {
      woken = false;
      await step().catch(console.warn);
      if (!woken) await new Promise((resolve) => setTimeout((wake = resolve), pauseMs()));
    }
  })();
  return () => {
    woken = true;
    wake();
  };
}
