// Error against completion, beside the last-position baseline.

import { distance, element, percent } from "./text.js";

const WIDTH = 266;
const HEIGHT = 140;
// The edges of the plot.
const LEFT = 48;
const RIGHT = 246;
const TOP = 8;
const BOTTOM = 118;

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function chart(errors) {
  const highest = Math.max(30, ...errors.flatMap((miss) => [miss.error_m, miss.last_position_error_m]));
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => 4 * size >= highest);
  const levels = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, n) => n * step);
  const x = (completion) => LEFT + completion * (RIGHT - LEFT);
  const y = (metres) => BOTTOM - (metres / levels.at(-1)) * (BOTTOM - TOP);
  const series = (tone, field) => [
    svg("polyline", { class: tone, points: errors.map((miss) => `${x(miss.completion)},${y(miss[field])}`).join(" ") }),
    ...errors.map((miss) => {
      const title = svg("title", {}, `${distance(miss[field])} at ${percent(miss.completion)}`);
      return svg("circle", { class: tone, cx: x(miss.completion), cy: y(miss[field]), r: 2.2 }, title);
    }),
  ];
  const plot = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Error against completion" },
    ...levels.flatMap((metres) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(metres), y2: y(metres) }),
      svg("text", { class: "left", x: LEFT - 6, y: y(metres) + 4 }, step < 500 ? `${metres} m` : `${metres / 1000} km`),
    ]),
    ...[0, 0.25, 0.5, 0.75, 1].map((share) => svg("text", { x: x(share), y: HEIGHT - 5 }, percent(share))),
    ...series("unknown", "last_position_error_m"),
    ...series("guess", "error_m"),
  );
  const keys = [element("span", "key guess", "Predicted"), element("span", "key unknown", "Last position")];
  return [plot, element("p", "keys", ...keys)];
}
