// A table that is refreshed in place. On a narrow screen, each row becomes a list of its cells.

import { button } from "./controls.js";
import { h, keyed, patch, setText } from "./dom.js";
import { number } from "./text.js";

/** How many rows are shown at first, and how many each "Show more" adds. */
const STEP = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: any) => unknown} cell The cell's children.
 * @property {string} [kind] `main`, `wide`, `number`, `time` or `actions`, for the style sheet.
 */

/** @param {Column[]} columns */
function row(columns) {
  const cells = columns.map(({ title, kind }) => h("td", { class: kind, "data-title": title }));
  let shown;
  return {
    element: h("tr", {}, cells),
    update(item) {
      const next = JSON.stringify(item);
      if (next === shown) return;
      shown = next;
      for (const [at, { cell }] of columns.entries()) {
        const content = [cell(item)].flat(Infinity).filter((child) => child || child === 0);
        patch(cells[at], content.length > 0 && h("div", {}, content));
      }
    },
  };
}

/**
 * `none` is shown in place of a table without rows.
 * @param {{label: string, columns: Column[], key: (item: any) => unknown, none?: Element}} options
 */
export function table({ label, columns, key, none }) {
  const titles = columns.map(({ title, kind }) =>
    h("th", { class: kind, scope: "col" }, h("span", {}, title)),
  );
  const body = h("tbody");
  const showRows = keyed(body, key, () => row(columns));
  let [items, limit] = [[], STEP];
  const more = button("", { class: "more" }, () => {
    limit += STEP;
    show(items);
  });
  const grid = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, titles)), body);
  const card = h("div", { class: "card table", hidden: true }, grid, more);

  function show(next) {
    items = next;
    showRows(items.slice(0, limit));
    card.hidden = items.length === 0;
    if (none) none.hidden = items.length > 0;
    more.hidden = items.length <= limit;
    setText(more, `Show more (${number(limit)} of ${number(items.length)} are shown)`);
  }
  return { element: [card, none], show };
}
