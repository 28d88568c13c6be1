// Elements and wording. Strings only ever become text nodes, so an id cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const note = (text) => element("p", "", text);

/** The parts of a row: a name, a bar that is `share` full, and a value. */
export function cells(name, share, value) {
  const bar = element("span", "bar");
  bar.style.setProperty("--share", `${100 * share}%`);
  return [element("span", "name", name), bar, element("span", "", value)];
}

export const row = (tone, name, share, value) => element("div", `row ${tone}`, ...cells(name, share, value));

export const colour = (tone) => getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`);

// Making a format takes far longer than using it.
const NUMBER = new Intl.NumberFormat("en");
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

export const count = (number) => (number == null ? "–" : NUMBER.format(Math.round(number)));
export const amount = (number) => (number > 0 && number < 9.95 ? number.toFixed(1) : count(number));
export const percent = (share) => (share > 0 && share < 0.005 ? "<1 %" : `${Math.round(100 * share)} %`);
export const distance = (m) => (m < 995 ? `${Math.round(m / 10) * 10} m` : `${amount(m / 1000)} km`);
export const position = (lat, lon) => `${lat.toFixed(4)}, ${lon.toFixed(4)}`;
export const clock = (ts) => CLOCK.format(ts * 1000);
export const moment = (ts) => MOMENT.format(ts * 1000);

export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  if (minutes < 100) return `${minutes} min`;
  return minutes < 2880 ? `${amount(minutes / 60)} h` : `${count(minutes / 1440)} days`;
}

export const ago = (seconds) => `${duration(seconds)} ago`;

const STROKED = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ" };

/** For a search that ignores case and accents. */
export const folded = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{M}|[øłđħıßς]/gu, (mark) => STROKED[mark] ?? "");
