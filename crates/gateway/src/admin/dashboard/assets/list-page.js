// The frame of a page that is one searchable table.

import { empty, heading, searchBox } from "./controls.js";
import { h, setText } from "./dom.js";
import { table } from "./table.js";
import { count, matcher } from "./text.js";

/**
 * `load` gives the items, and `texts(item)` what a search looks in. `about` says what the items
 * are, while there are none. `tool` is a button for the heading. `onShow` gets the search.
 */
export function listPage(
  { page, title, nouns, about, columns, key, load, texts, tool, onShow },
  parameters,
) {
  const [noun, plural = `${noun}s`] = nouns;
  let items = [];
  const [summary, none] = [h("span", {}, "Loading…"), empty(page, "", about)];
  const list = table({ label: title, columns, key, none });
  const search = searchBox(`Search ${plural}`, parameters.q, show);
  function show() {
    const matches = matcher(search.value);
    list.show(items.filter((item) => matches(...texts(item))));
    setText(none.querySelector("h2"), items.length > 0 ? `No ${noun} matches` : `No ${plural}`);
    setText(summary, count(items.length, noun, plural));
    onShow?.(search.value);
  }
  return {
    element: [heading(title, summary, search, tool), list.element],
    // Every page of the list is read each time.
    intervalMs: 5000,
    async refresh() {
      items = await load();
      show();
    },
  };
}
