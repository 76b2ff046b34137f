// A form made from a JSON Schema. It reads out JSON text, so that numbers are sent as typed.

import { aside, button, input, scrollingCode, select, tabs, textarea } from "./controls.js";
import { fill, h, uniqueId } from "./dom.js";
import { pretty } from "./json.js";
import { isObject, listOf, variants } from "./schema.js";
import { revealed, textOf } from "./text.js";

/** Past either limit an object is typed as JSON, since a schema may refer to itself. */
const MAX_DEPTH = 4;
const MAX_FIELDS = 300;

const NUMBERS = {
  integer: [/^-?(0|[1-9]\d*)$/, "a whole number"],
  number: [/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/, "a number"],
};
const KIND_LABELS = { string: "text", array: "list", json: "JSON", empty: "empty text" };

/**
 * @typedef {object} Editor
 * @property {Element} element
 * @property {() => boolean} isBlank Whether nothing was entered.
 * @property {() => string} read The value as JSON text. It throws if there is no valid value.
 */

function refuse(control, message) {
  control.focus();
  throw new Error(message);
}

function checkedJson(control, name) {
  try {
    JSON.parse(control.value);
    return control.value.trim();
  } catch {
    return refuse(control, `${name} must be JSON, such as 3, "text", [1, 2] or {"key": true}.`);
  }
}

const ofControl = (control, read) => ({ element: control, isBlank: () => !control.value, read });

const fixed = (text) => ({
  element: input({ value: text, readonly: true }),
  isBlank: () => false,
  read: () => text,
});

function placeholderOf({ default: value }) {
  if (value === undefined || value === null) return null;
  return revealed(typeof value === "string" ? value : JSON.stringify(value));
}

function numberEditor({ kind, schema }, { name }) {
  const [pattern, wanted] = NUMBERS[kind];
  const box = input({ placeholder: placeholderOf(schema) });
  const read = () =>
    pattern.test(box.value.trim()) ? box.value.trim() : refuse(box, `${name} must be ${wanted}.`);
  return ofControl(box, read);
}

function objectEditor({ schema }, place) {
  const members = Object.entries(schema.properties).map(([key, property]) => {
    const name = place.name ? `${place.name}.${key}` : key;
    const isRequired = listOf(schema.required).includes(key);
    const inner = { ...place, name, isRequired, depth: place.depth + 1 };
    return { key, isRequired, ...schemaField(key, property, inner) };
  });
  const given = () => members.filter((each) => each.isRequired || !each.isBlank());
  return {
    element: h(
      "div",
      { class: place.depth ? "stack nested" : "stack", role: place.depth ? "group" : null },
      members.map(({ element }) => element),
    ),
    isBlank: () => members.every((each) => each.isBlank()),
    read: () => `{${given().map(({ key, read }) => `${JSON.stringify(key)}:${read()}`)}}`,
  };
}

function arrayEditor({ schema }, place) {
  const items = new Set();
  const add = button("Add an item", { "aria-label": `Add an item to ${place.name}` }, () => {
    const name = `${place.name}[${items.size}]`;
    const item = schemaField("item", schema.items, { ...place, name, isRequired: true });
    const drop = button("Remove", { class: "quiet", "aria-label": `Remove ${name}` }, () => {
      items.delete(item);
      item.element.remove();
      add.focus();
    });
    item.element.firstChild.append(drop);
    items.add(item);
    add.before(item.element);
    item.element.querySelector("input, textarea, select")?.focus();
  });
  return {
    element: h("div", { class: "stack nested", role: "group" }, add),
    isBlank: () => items.size === 0,
    read: () => `[${[...items].map((item) => item.read())}]`,
  };
}

/** @type {Record<string, (variant: object, place: object) => Editor>} */
const EDITORS = {
  integer: numberEditor,
  number: numberEditor,
  object: objectEditor,
  array: arrayEditor,
  null: () => fixed("null"),
  empty: () => fixed('""'),
  string({ schema }) {
    const box = textarea({ placeholder: placeholderOf(schema) });
    return ofControl(box, () => JSON.stringify(box.value));
  },
  choice({ choices, schema }, { name }) {
    const usual = placeholderOf(schema);
    const menu = select({}, [["", usual ? `(${usual}, by default)` : ""], ...choices]);
    return ofControl(menu, () => menu.value || refuse(menu, `Choose a value for ${name}.`));
  },
  json({ schema }, { name }) {
    const box = textarea({ placeholder: placeholderOf(schema) });
    return ofControl(box, () => checkedJson(box, name));
  },
};

/** The ways to give a field's value. A blank optional field is left out, so `""` is a way. */
function waysFor(schema, place) {
  const isTooMuch = place.depth > MAX_DEPTH || ++place.made.fields > MAX_FIELDS;
  const ways = variants(schema, place.root).map((way) =>
    isTooMuch && way.kind === "object" ? { ...way, kind: "json" } : way,
  );
  const takesText = ways.some((way) => way.kind === "string");
  return takesText && !place.isRequired ? [...ways, { kind: "empty", schema: {} }] : ways;
}

/** A labelled editor, with a menu of types where the schema allows several. */
function schemaField(key, schema, place) {
  const [ways, id, slot] = [waysFor(schema, place), uniqueId(), h("div")];
  const labelOf = ({ kind, schema: { title } }) =>
    (kind === "object" && ways.length > 1 && textOf(title)) || (KIND_LABELS[kind] ?? kind);
  let editor;
  function use(way) {
    editor = EDITORS[way.kind](way, place);
    editor.element.id = id;
    editor.element.ariaLabel = revealed(place.name);
    fill(slot, editor.element);
  }
  use(ways[0]);
  const onchange = (event) => use(ways[event.target.value]);
  const options = ways.map((way, at) => [String(at), labelOf(way)]);
  const type =
    ways.length > 1
      ? select({ "aria-label": `Type of ${revealed(place.name)}`, onchange }, options)
      : h("small", {}, labelOf(ways[0]));
  const label = h("label", { for: id }, h("code", {}, revealed(key)));
  const hint = revealed(textOf(ways[0].schema.description));
  return {
    element: h(
      "div",
      { class: "field" },
      h("div", { class: "label" }, label, type, place.isRequired && h("small", {}, "required")),
      slot,
      hint && h("small", { class: "description" }, hint),
    ),
    isBlank: () => editor.isBlank(),
    read: () => editor.read(),
  };
}

/** The fields of an object's schema. */
export function schemaFields(root) {
  const found = variants(root, root).filter((way) => way.kind === "object");
  // Of several shapes, the fields of all are offered, and only those that all need are required.
  const schema = {
    properties: Object.assign({}, ...found.map((way) => way.schema.properties)),
    required: listOf(found[0]?.schema.required).filter((key) =>
      found.every((way) => listOf(way.schema.required).includes(key)),
    ),
  };
  return objectEditor({ schema }, { root, name: "", depth: 0, made: { fields: 0 } });
}

/** A tool's arguments, as fields or as JSON, beside the schema whose JSON text is given. */
export function argumentsForm(schemaText = "{}") {
  const editor = schemaFields(JSON.parse(schemaText));
  const raw = textarea({ "aria-label": "Arguments as JSON", class: "tall" }, "{}");
  let [isRaw, copied] = [false, "{}"];
  function onchange(view) {
    if (view !== "Schema") isRaw = view === "JSON";
    // What was typed as JSON is never overwritten.
    if (view !== "JSON" || raw.value !== copied) return;
    try {
      raw.value = copied = pretty(editor.read());
    } catch {
      // A form that is not filled in yet has nothing to carry over.
    }
  }
  function readRaw() {
    const text = checkedJson(raw, "The arguments");
    return isObject(JSON.parse(text)) ? text : refuse(raw, "The arguments must be a JSON object.");
  }
  const views = {
    Form: editor.element.firstChild ? editor.element : aside("The schema names no arguments."),
    JSON: raw,
    Schema: scrollingCode(pretty(schemaText), "Input schema"),
  };
  return {
    element: tabs("Arguments", views, onchange),
    read: () => (isRaw ? readRaw() : editor.read()),
  };
}
