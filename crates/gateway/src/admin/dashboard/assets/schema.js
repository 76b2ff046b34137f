// Reads a JSON Schema as far as a form needs: which kinds of value a place takes.
// A schema comes from a server, so any part may be missing, of the wrong type or circular.

/** The most references and combinations followed for one place. */
const MAX_STEPS = 200;

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const listOf = (value) => (Array.isArray(value) ? value : []);

/** What a `$ref` within the same schema points at. */
function target(reference, root) {
  if (!/^#(\/|$)/.test(reference)) return {};
  const unescaped = (key) => decodeURIComponent(key).replaceAll("~1", "/").replaceAll("~0", "~");
  try {
    const keys = reference.split("/").slice(1).map(unescaped);
    return keys.reduce((node, key) => node[key], root);
  } catch {
    return {};
  }
}

function merged(base, over) {
  const both = { ...base, ...over, required: [base.required, over.required].flatMap(listOf) };
  if (base.properties && over.properties) {
    both.properties = { ...base.properties, ...over.properties };
  }
  return both;
}

/** The schemas, each of one type and without references, of which a value must match one. */
function alternatives(schema, root, budget) {
  if (!isObject(schema) || budget.steps-- <= 0) return [{}];
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const expand = (each) => alternatives(each, root, budget);
  const groups = [
    typeof $ref === "string" ? expand(target($ref, root)) : [],
    ...listOf(allOf).map(expand),
    listOf(anyOf).flatMap(expand),
    listOf(oneOf).flatMap(expand),
  ].filter((group) => group.length > 0);
  const combine = (sofar, group) =>
    sofar.flatMap((outer) => group.map((inner) => merged(inner, outer))).slice(0, MAX_STEPS);
  return groups
    .reduce(combine, [own])
    .flatMap((each) =>
      Array.isArray(each.type) && !each.enum ? each.type.map((type) => ({ ...each, type })) : each,
    );
}

/** The `[JSON text, label]` of each value, where a schema allows only a few. */
function choicesOf(schema) {
  const choice = (value, label) => [
    JSON.stringify(value),
    [label, value].find((it) => typeof it === "string" && it) ?? JSON.stringify(value),
  ];
  if ("const" in schema) return [choice(schema.const)];
  if (Array.isArray(schema.enum)) {
    return schema.enum.map((value, at) => choice(value, schema.enumNames?.[at]));
  }
  return schema.type === "boolean" ? [choice(true), choice(false)] : undefined;
}

function kindOf(schema) {
  if (isObject(schema.properties) && (schema.type ?? "object") === "object") return "object";
  if (schema.type === "array" && isObject(schema.items) && !schema.prefixItems) return "array";
  return ["string", "integer", "number", "null"].includes(schema.type) ? schema.type : "json";
}

/**
 * The ways to give a value, as `{kind, schema, choices?}`. All fixed values make one way, of the
 * kind `choice`. A value that no control suits has the kind `json`.
 */
export function variants(schema, root) {
  const all = alternatives(schema, root, { steps: MAX_STEPS });
  const choices = all.flatMap((each) => choicesOf(each) ?? []);
  const fixed = choices.length > 0 ? [{ kind: "choice", schema: all[0], choices }] : [];
  const free = all.filter((it) => !choicesOf(it)).map((it) => ({ kind: kindOf(it), schema: it }));
  const found = [...fixed, ...free].sort((a, b) => (a.kind === "null") - (b.kind === "null"));
  return found.length > 0 ? found : [{ kind: "json", schema: {} }];
}
