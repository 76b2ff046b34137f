// DOM helpers. A string always becomes a text node, so text from a server cannot be markup.

const SVG = "http://www.w3.org/2000/svg";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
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
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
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

/** Escapes, as `\uXXXX`, the characters that would hide or reorder text. */
export const revealed = (text) =>
  String(text).replace(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (hidden) =>
    hidden
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );

export const code = (text, label) =>
  h("pre", { tabindex: 0, role: "region", "aria-label": label }, revealed(text));

export const badge = (text, tone) => h("span", { class: `badge ${tone ?? ""}` }, text);

export const heading = (title, text, ...tools) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, text)), tools);

export const empty = (text) => h("p", { class: "empty", hidden: true }, text);

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 1000) return `${Number(ms.toPrecision(ms < 100 ? 2 : 3))} ms`;
  return ms < 90_000 ? `${Number((ms / 1000).toPrecision(2))} s` : `${Math.round(ms / 60_000)} min`;
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 6000);
}

/** A button that runs `run`, once at a time, and toasts the outcome. It keeps its focus. */
export function action(label, attributes, run) {
  const button = h("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      toast(await run());
    } catch (error) {
      toast(error.message);
    }
    button.ariaBusy = null;
    dispatchEvent(new Event("stale"));
  });
  return button;
}
