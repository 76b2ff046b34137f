// Line plots of the last minutes.

import { fill, h, setText, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [520, 150];
const [LEFT, RIGHT, TOP, BOTTOM] = [62, 514, 8, 128];

/** The least of 1, 2 or 5 times a power of ten that is at least `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value);
}

/** Each run of points without a gap, as the coordinates of a line. */
function runs(points, field, x, y) {
  const found = [[]];
  for (const point of points) {
    if (point[field] == null) found.push([]);
    else found.at(-1).push([x(point.seconds_ago).toFixed(1), y(point[field]).toFixed(1)]);
  }
  return found.filter((run) => run.length);
}

function draw(points, lines, format) {
  const values = lines.flatMap(({ field }) => points.map((point) => point[field] ?? 0));
  const top = ceiling(Math.max(1, ...values));
  const span = [60, 120, 180, 240].find((fits) => fits >= (points[0]?.seconds_ago ?? 0)) ?? 300;
  const x = (ago) => RIGHT - (Math.min(ago, span) / span) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const grid = [0, top / 2, top].map((value) => [
    svg("path", { class: "rule", d: `M${LEFT} ${y(value)}H${RIGHT}` }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, `${span / 60} min ago`),
    svg("text", { x: RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  ];
  const paths = lines.flatMap(({ field, tone }, index) =>
    runs(points, field, x, y).map((run) => [
      index === 0 && svg("path", { class: "area", d: `M${run.join("L")}V${BOTTOM}H${run[0][0]}Z` }),
      // The last step makes a lone point show as a dot.
      svg("path", { class: `line ${tone}`, d: `M${run.join("L")}h0` }),
    ]),
  );
  return [grid, times, paths];
}

/** `lines` are `{label, field, tone}`. The legend shows the newest value of each. */
export function chart(title, lines, format) {
  const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  const newest = lines.map(() => h("b"));
  const legend = lines.map(({ label, tone }, at) =>
    h("span", { class: `key ${tone}` }, `${label} `, newest[at]),
  );
  return {
    element: h("figure", { class: "card" }, h("figcaption", {}, h("h2", {}, title), legend), plot),
    update(points) {
      fill(plot, draw(points, lines, format));
      for (const [at, { field }] of lines.entries()) {
        const value = points.at(-1)?.[field];
        setText(newest[at], value == null ? "–" : format(value));
      }
    },
  };
}
