// The form that adds or changes a server: its entry, the secrets that it names, and a trial run.

import { get, path, put } from "./api.js";
import {
  aside,
  badge,
  buttons,
  field,
  form,
  input,
  mono,
  note,
  problem,
  submit,
} from "./controls.js";
import { fill, h, keyed, setText } from "./dom.js";
import { entryForm } from "./entry-form.js";
import { count } from "./text.js";

/** A variable without a default. One with a default needs no secret. */
const VARIABLE = /\$\{([A-Za-z_]\w*)\}/g;
const MAX_TOOLS_SHOWN = 40;

/** A password box for each secret that an entry names. */
function secretFields() {
  const [element, boxes] = [h("div", { class: "fields" }), new Map()];
  let [stored, names] = [[], []];
  const showBoxes = keyed(element, String, (name) => {
    const [box, hint] = [input({ type: "password", autocomplete: "new-password" }), h("span")];
    boxes.set(name, box);
    const words = () =>
      stored.includes(name)
        ? "It is set. Leave this empty to keep it."
        : "Try and Save both store it. Leave this empty if the gateway's environment has it.";
    return { element: field(`Secret ${name}`, box, hint), update: () => setText(hint, words()) };
  });
  async function load() {
    stored = (await get("v1/config/secrets")).secrets;
    showBoxes(names);
  }
  // Without the list, only the hints are less exact.
  load().catch(() => {});
  return {
    element,
    show(entry) {
      names = [...new Set([...JSON.stringify(entry).matchAll(VARIABLE)].map(([, name]) => name))];
      showBoxes(names);
    },
    async store() {
      for (const name of names.filter((each) => boxes.get(each).value)) {
        await put(path`v1/config/secrets/${name}`, { value: boxes.get(name).value });
        boxes.get(name).value = "";
      }
      await load();
    },
  };
}

function trialOutcome({ ok, tools, error }) {
  if (!ok) return [h("p", {}, badge("It does not work", "bad")), problem(error)];
  const rest = tools.length - MAX_TOOLS_SHOWN;
  return [
    h("p", { class: "top" }, badge("It works", "good"), count(tools.length, "tool")),
    h(
      "p",
      { class: "top" },
      tools.slice(0, MAX_TOOLS_SHOWN).map(({ name }) => mono(name)),
      rest > 0 && `and ${rest} more`,
    ),
  ];
}

/** `home` keeps the entry (see `server-entries.js`). `onSaved` gets the server's name. */
export function serverEditor({ home, name = "", entry = {}, revision, isNew }, onSaved) {
  const nameBox = input({ value: name, required: true });
  const editor = entryForm(entry, home.hasSecrets);
  const secrets = home.hasSecrets && secretFields();
  const trial = h("div", { class: "stack", role: "status" });

  async function run(intent) {
    const [chosen, written] = [nameBox.value.trim(), editor.read()];
    fill(trial);
    if (secrets) await secrets.store();
    if (intent === "try") {
      fill(trial, aside("Starting it. That can take a minute…"));
      return fill(
        trial,
        trialOutcome(await home.probe(chosen, written).finally(() => fill(trial))),
      );
    }
    await (isNew ? home.add(chosen, written) : home.replace(name, written, revision));
    onSaved(chosen);
  }

  function followEntry() {
    fill(trial);
    try {
      if (secrets) secrets.show(editor.read());
    } catch {
      // Half-typed text is reported when the form is sent.
    }
  }

  const element = form(
    run,
    home.notice && note("warn", home.notice),
    isNew && field("Name", nameBox, "Its tools appear as name__tool."),
    editor.element,
    secrets?.element,
    buttons(
      home.probe && submit("Try it", { class: "", value: "try" }),
      submit("Save", { value: "save", disabled: !home.isEditable }),
    ),
    trial,
  );
  element.addEventListener("input", followEntry);
  followEntry();
  return element;
}
