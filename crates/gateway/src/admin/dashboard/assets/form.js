// A form for a tool's arguments, made from its input schema.

import { h, revealed } from "./dom.js";

/** The JSON texts to choose from, where the schema allows only a few. */
function choices(schema) {
  const values = schema.type === "boolean" ? [true, false] : schema.enum;
  return Array.isArray(values) ? values.map((value) => JSON.stringify(value)) : undefined;
}

function field(name, schema, required) {
  const options = choices(schema);
  const isText = !options && schema.type === "string";
  const placeholder = schema.default === undefined ? null : JSON.stringify(schema.default);
  const input = options
    ? h(
        "select",
        { required },
        ["", ...options].map((value) => h("option", { value }, value)),
      )
    : h("textarea", { required, placeholder, rows: 1, spellcheck: "false" });
  const kind = [typeof schema.type === "string" ? schema.type : "JSON", required && "required"];
  const hint = typeof schema.description === "string" && revealed(schema.description);
  return {
    element: h(
      "label",
      {},
      h("span", {}, h("code", {}, revealed(name)), h("small", {}, kind.filter(Boolean).join(", "))),
      input,
      hint && h("small", {}, hint),
    ),
    /** The value as a JSON member, with numbers as typed. An empty field is left out. */
    read() {
      if (input.value === "") return [];
      const value = isText ? JSON.stringify(input.value) : input.value;
      try {
        JSON.parse(value);
      } catch {
        input.focus();
        throw new Error(`${name} must be JSON, such as 3, "text", [1, 2] or {"key": true}.`);
      }
      return [`${JSON.stringify(name)}:${value}`];
    },
  };
}

export function argumentsForm(schema) {
  const required = Array.isArray(schema?.required) ? schema.required : [];
  const fields = Object.entries(schema?.properties ?? {}).map(([name, property]) =>
    field(name, property ?? {}, required.includes(name)),
  );
  return {
    elements: fields.map(({ element }) => element),
    read: () => `{${fields.flatMap(({ read }) => read()).join(",")}}`,
  };
}
