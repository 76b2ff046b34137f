// A list of things to decide, in which a click can only decide what the person has read.
//
// No card moves by itself: one that is decided, here or elsewhere, keeps its place and its size,
// and new ones join at the end. Cards move only when the person clears the decided ones, and a
// card takes no decision just after it has appeared or moved.

import { Refused } from "./api.js";
import { button, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { refreshNow } from "./router.js";

/** Longer than a double click, and than it takes to notice a change and hold back a click. */
const ARMING_MS = 700;

/**
 * @typedef {object} Choice
 * @property {string} label
 * @property {string} name The button's accessible name.
 * @property {string} tone The tone of the verdict.
 * @property {boolean} [isPrimary]
 * @property {() => Promise<string>} run Decides, and gives the verdict.
 */

/** @param {{content: unknown, extra?: Element, choices: Choice[], update?: Function}} parts */
function card({ content, extra, choices, update }, goneText) {
  /** `arming`, `ready`, `sending`, `decided` (here) or `gone` (from the gateway's list). */
  let state;
  let timer;
  const controls = choices.map((choice) => {
    const attributes = { class: choice.isPrimary && "primary", "aria-label": choice.name };
    return button(choice.label, attributes, (event) => event.detail < 2 && decide(choice));
  });
  const verdict = h("p", { role: "status", tabindex: -1 });
  const footer = h("div", { class: "decision" }, h("div", {}, extra, controls), verdict);
  const element = h("li", { class: "card stack" }, content, footer);

  function enter(next, text = "", tone = "") {
    clearTimeout(timer);
    state = next;
    element.dataset.state = next;
    for (const control of controls) control.ariaDisabled = String(next !== "ready");
    verdict.className = `verdict ${tone}`;
    fill(verdict, text);
    if (next === "arming") timer = setTimeout(() => enter("ready"), ARMING_MS);
  }

  async function decide({ run, tone }) {
    if (state !== "ready") return;
    enter("sending");
    try {
      enter("decided", await run(), tone);
      verdict.focus({ preventScroll: true });
    } catch (error) {
      if (error instanceof Refused && error.status === 404) enter("gone", goneText);
      else enter("arming");
      toast(error.message);
    }
    refreshNow();
  }

  const isOpen = () => state === "arming" || state === "ready";
  enter("arming");
  return {
    element,
    isSettled: () => state === "decided" || state === "gone",
    rearm: () => isOpen() && enter("arming"),
    follow(isListed) {
      if (!isListed && isOpen()) enter("gone", goneText);
      if (isListed && state === "gone") enter("arming");
      if (isOpen()) update?.();
    },
  };
}

/** `make(item)` gives a card's parts. `goneText` is the verdict on one that left the list. */
export function queue({ key, make, none, goneText }) {
  const cards = new Map();
  const list = h("ul", { class: "stack queue" });
  const clear = button("Clear decided", { disabled: true }, () => {
    for (const [id, each] of cards) {
      each.rearm();
      if (!each.isSettled()) continue;
      each.element.remove();
      cards.delete(id);
    }
    showRest();
    document.querySelector("h1").focus();
  });

  function showRest() {
    none.hidden = cards.size > 0;
    clear.disabled = ![...cards.values()].some((each) => each.isSettled());
  }

  function show(items) {
    const listed = new Map(items.map((item) => [key(item), item]));
    for (const [id, item] of listed) {
      if (cards.has(id)) continue;
      cards.set(id, card(make(item), goneText));
      list.append(cards.get(id).element);
    }
    for (const [id, each] of cards) each.follow(listed.has(id));
    showRest();
  }
  return { element: [list, none], clear, show };
}
