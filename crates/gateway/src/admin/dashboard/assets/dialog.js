// Modal dialogs.

import { button, buttons, form, submit, toast } from "./controls.js";
import { h, uniqueId } from "./dom.js";
import { refreshNow } from "./router.js";

function open(title, content) {
  const id = uniqueId();
  const dialog = h("dialog", { "aria-labelledby": id }, h("h2", { id }, title), content);
  dialog.addEventListener("close", () => {
    dialog.remove();
    refreshNow();
  });
  // The second click of the double click that opened the dialog must not answer it.
  const ignoreRepeat = (event) => event.detail > 1 && event.target.type === "submit";
  dialog.addEventListener("click", (event) => ignoreRepeat(event) && event.preventDefault());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** Shows something until it is closed. */
export function tell(title, ...children) {
  const close = button("Close", {}, () => dialog.close());
  const dialog = open(title, h("div", { class: "stack" }, children, buttons(close)));
  return dialog;
}

/**
 * Asks before it runs `run`, whose text is toasted. A failure is shown in the dialog, which stays
 * open with what was typed.
 */
export function ask({ title, verb, isDestructive, run }, ...children) {
  async function onsubmit() {
    const outcome = await run();
    dialog.close();
    if (outcome) toast(outcome);
  }
  const cancel = button("Cancel", {}, () => dialog.close());
  const confirm = submit(verb, isDestructive && { class: "primary bad" });
  const dialog = open(title, form(onsubmit, children, buttons(cancel, confirm)));
}

/** A button that asks before it destroys something. */
export const destructive = (verb, what, consequence, run) =>
  button(verb, { class: "bad", "aria-label": `${verb} ${what}` }, () =>
    ask({ title: `${verb} ${what}?`, verb, isDestructive: true, run }, h("p", {}, consequence)),
  );
