// The pieces that pages are made of.

import { fill, h, keyed, uniqueId } from "./dom.js";
import { icon } from "./icons.js";
import { refreshNow, remember } from "./router.js";
import { revealed } from "./text.js";

/** A block of text, shown whole. */
export const code = (text, label) =>
  h("pre", { role: "group", "aria-label": label }, revealed(text));

/** A block of text that scrolls when it is long. Never for what a person must decide on. */
export const scrollingCode = (text, label) =>
  h("pre", { class: "scrolls", tabindex: 0, role: "group", "aria-label": label }, revealed(text));

/** A name that somebody else chose. */
export const mono = (text) => h("code", {}, revealed(text));

export const badge = (text, tone) => h("span", { class: `badge ${tone ?? ""}` }, revealed(text));

export const aside = (...children) => h("p", { class: "aside" }, children);

export const problem = (text) => h("p", { class: "problem", role: "alert" }, revealed(text));

export const note = (tone, ...children) => h("p", { class: `note ${tone}` }, children);

export const buttons = (...children) => h("div", { class: "buttons" }, children);

export const heading = (title, text, ...tools) =>
  h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, text)),
    tools.length > 0 && buttons(tools),
  );

export const section = (title, ...children) =>
  h("section", { class: "card stack" }, h("h2", {}, title), children);

/** What a page shows in place of an empty list. It starts hidden. */
export const empty = (iconName, title, ...children) =>
  h(
    "div",
    { class: "card empty", hidden: true },
    icon(iconName),
    h("h2", {}, title),
    children.map((child) => child && h("p", {}, child)),
  );

/** A list of `[term, value]`, without those that have no value. */
export const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([term, value]) => [
        h("dt", {}, term),
        h("dd", {}, typeof value === "object" ? value : revealed(value)),
      ]),
  );

export const disclosure = (summary, ...children) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack" }, children));

/** A bar that shows a part of a whole. The text beside it must give the numbers. */
export function meter(part, whole, tone = "accent") {
  const bar = h("span");
  // The content security policy forbids a `style` attribute, but not this property.
  bar.style.width = `${Math.min(100, (100 * part) / (whole || 1)).toFixed(1)}%`;
  return h("span", { class: `meter ${tone}` }, bar);
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = revealed(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 4000 + 40 * text.length);
}

export const button = (label, attributes, onclick) =>
  h("button", { type: "button", ...attributes, onclick }, label);

/** A button that runs `run`, once at a time, and toasts the outcome. It keeps its focus. */
export function action(label, attributes, run) {
  const element = button(label, attributes, async (event) => {
    // The second click of a double click would undo a switch.
    if (element.ariaBusy || event.detail > 1) return;
    element.ariaBusy = "true";
    const outcome = await Promise.resolve()
      .then(run)
      .catch((error) => error.message);
    if (outcome) toast(outcome);
    element.ariaBusy = null;
    refreshNow();
  });
  return element;
}

/** A form that runs `run`, once at a time, and shows its failure at the end. */
export function form(run, ...children) {
  const failure = h("div");
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(failure);
    try {
      await run(event.submitter?.value);
    } catch (error) {
      fill(failure, problem(error.message)).scrollIntoView({ block: "nearest" });
    }
    element.ariaBusy = null;
  }
  const element = h("form", { class: "stack", onsubmit }, children, failure);
  return element;
}

export const submit = (label, attributes) =>
  h("button", { class: "primary", ...attributes }, label);

export const input = (attributes) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const textarea = (attributes, text) =>
  h("textarea", { rows: 1, autocapitalize: "off", spellcheck: "false", ...attributes }, text);

/** A menu. Each option is a value, or `[value, label]`. */
export function select(attributes, options, chosen) {
  const option = ([value, label = value]) =>
    h("option", { value, selected: value === chosen }, revealed(label));
  return h(
    "select",
    attributes,
    options.map((each) => option([each].flat())),
  );
}

/** A control under its label, and above its hint. */
export function field(label, control, hint) {
  control.id ||= uniqueId();
  const hintId = hint ? uniqueId() : null;
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: hintId }, hint),
  );
}

export const fields = (...children) => h("div", { class: "fields" }, children);

export const checkbox = (label, control) => h("label", { class: "check" }, control, label);

/** A search box whose text is kept in the address, as `q`. */
export function searchBox(label, value, onchange) {
  const oninput = () => {
    remember({ q: box.value });
    onchange();
  };
  const box = input({ type: "search", placeholder: label, "aria-label": label, value, oninput });
  return box;
}

/** A menu of agents that is hidden while there is only one. The choice is kept in the address. */
export function agentMenu(chosen, onchange) {
  const element = h("select", { "aria-label": "Agent", hidden: true });
  const showOptions = keyed(element, String, (value) => ({
    element: h("option", { value }, value),
  }));
  element.addEventListener("change", () => {
    remember({ agent: element.value });
    onchange();
  });
  return {
    element,
    show(names) {
      const wanted = element.value || chosen || "default";
      showOptions(names);
      if (names.includes(wanted)) element.value = wanted;
      element.hidden = names.length < 2;
    },
  };
}

/** Buttons that each show one of `panels`, an object by label. If `onchange` throws, the panel stays. */
export function tabs(label, panels, onchange, first) {
  const views = Object.entries(panels).map(([name, content]) => ({
    name,
    panel: h("div", { class: "stack" }, content),
    tab: button(name, {}, () => {
      try {
        onchange?.(name);
        choose(name);
      } catch (error) {
        toast(error.message);
      }
    }),
  }));
  function choose(chosen) {
    for (const { name, tab, panel } of views) {
      tab.ariaPressed = String(name === chosen);
      panel.hidden = name !== chosen;
    }
  }
  choose(Object.hasOwn(panels, first) ? first : views[0].name);
  const bar = h(
    "div",
    { class: "tabs", role: "group", "aria-label": label },
    views.map(({ tab }) => tab),
  );
  return [bar, views.map(({ panel }) => panel)];
}

/** A block of text with a button that copies it. */
export function copyable(text, label) {
  const block = code(text, label);
  const copy = action("Copy", { "aria-label": `Copy: ${label}` }, async () => {
    // A page that came over plain HTTP from another machine has no clipboard.
    if (!navigator.clipboard) {
      getSelection().selectAllChildren(block);
      return "The text is selected. Copy it with the keyboard.";
    }
    await navigator.clipboard.writeText(text);
    return "Copied.";
  });
  return h("div", { class: "copyable" }, block, copy);
}

/** A link to a page elsewhere. It shows the host, since a server may have chosen the address. */
export function outwardLink(address) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !/^https?:$/.test(url.protocol)) return mono(address);
  return h("a", { href: url, target: "_blank", rel: "noreferrer" }, url.host);
}
