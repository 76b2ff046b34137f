// DOM helpers. A string always becomes a text node, so text from a server cannot be markup.

const SVG = "http://www.w3.org/2000/svg";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Creates an HTML element. An attribute named `on…` adds an event listener. */
export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

/** Replaces an element's children, leaving out those that are absent. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Replaces an element's children only if they would look different. The focus stays in place. */
export function patch(element, ...children) {
  const next = fill(element.cloneNode(), children);
  if (next.isEqualNode(element)) return element;
  // Counted from the end, since rows of buttons are aligned there.
  const controls = () => [...element.querySelectorAll("a, button")].reverse();
  const focused = controls().indexOf(document.activeElement);
  element.replaceChildren(...next.childNodes);
  controls()[focused]?.focus({ preventScroll: true });
  return element;
}

/** Sets an element's text only if it differs, so that a selection in it survives. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Keeps `parent`'s children in step with a list. An item's element is made once and never moved
 * without need, so focus, typing and open panels survive a refresh.
 * `make(item)` gives `{element, update?}`.
 */
export function keyed(parent, key, make) {
  let rows = new Map();
  return (items) => {
    const next = new Map(items.map((item) => [key(item), item]));
    for (const [id, row] of rows) if (!next.has(id)) row.element.remove();
    let cursor = parent.firstChild;
    const reconcile = ([id, item]) => {
      const row = rows.get(id) ?? make(item);
      if (row.element === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(row.element, cursor);
      row.update?.(item);
      return [id, row];
    };
    rows = new Map([...next].map(reconcile));
  };
}

let lastId = 0;

/** A value for `id` that no other element has. */
export const uniqueId = () => `e${++lastId}`;

/** Saves bytes or text as a file. The type keeps a browser from ever showing it as a page. */
export function download(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
