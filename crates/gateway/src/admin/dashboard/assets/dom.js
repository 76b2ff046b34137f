// Building the page. A string always becomes a text node, so a server's words cannot be markup.

const SVG = "http://www.w3.org/2000/svg";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

/** Replaces an element's children, leaving out those that are absent. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

/** Leaves an unchanged text alone, so that a selection in it survives. */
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
    let place = parent.firstChild;
    const settle = ([id, item]) => {
      const row = rows.get(id) ?? make(item);
      if (row.element === place) place = place.nextSibling;
      else parent.insertBefore(row.element, place);
      row.update?.(item);
      return [id, row];
    };
    rows = new Map([...next].map(settle));
  };
}

/** Spells out characters that would hide or reorder text. */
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

export const heading = (title, words, ...tools) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, words)), tools);

export const empty = (words) => h("p", { class: "empty", hidden: true }, words);

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 1000) return `${Number(ms.toPrecision(ms < 100 ? 2 : 3))} ms`;
  return ms < 90_000 ? `${Number((ms / 1000).toPrecision(2))} s` : `${Math.round(ms / 60_000)} min`;
}

let toastTimer;

export function toast(words) {
  const element = document.getElementById("toast");
  element.textContent = words;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 6000);
}

/** A button whose action runs once at a time, and says how it went. It keeps its focus. */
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
