// Elements and wording. Strings only ever become text nodes, so an id cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const note = (text) => element("p", "", text);

export const flag = (text, tone = "") => element("span", `flag ${tone}`, text);

export function bar(share) {
  const made = element("span", "bar");
  made.style.setProperty("--share", `${100 * share}%`);
  return made;
}

/** The parts of a row: a name, a bar that is `share` full, and a value. */
export const cells = (name, share, value) => [element("span", "name", name), bar(share), element("span", "", value)];

export const row = (tone, name, share, value) => element("div", `row ${tone}`, ...cells(name, share, value));

export const colour = (tone) => getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`);

const NUMBER = new Intl.NumberFormat("en");

export const count = (number) => (number == null ? "–" : NUMBER.format(Math.round(number)));
export const amount = (number) => (number > 0 && number < 9.95 ? number.toFixed(1) : count(number));
export const percent = (share) => (share > 0 && share < 0.005 ? "<1 %" : `${Math.round(100 * share)} %`);
export const distance = (m) => (m < 995 ? `${Math.round(m / 10) * 10} m` : `${amount(m / 1000)} km`);
export const position = (lat, lon) => `${lat.toFixed(4)}, ${lon.toFixed(4)}`;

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
