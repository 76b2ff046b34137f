// The Resources page: search for a resource or a template, and read it.

import { get, path, SLOW } from "./api.js";
import { facts, field, input } from "./controls.js";
import { explorer } from "./explorer.js";
import { textOf } from "./text.js";

async function list(agent) {
  const { resources, templates } = await get(path`v1/agents/${agent}/resources`, SLOW);
  return [...resources, ...templates].map(({ server, definition }) => ({
    name: textOf(definition.uri ?? definition.uriTemplate),
    alias: textOf(definition.name),
    description: textOf(definition.description),
    server,
    definition,
  }));
}

function detail({ name, alias, definition }) {
  const isTemplate = definition.uri === undefined;
  const uri = input({ value: name, required: true });
  function params() {
    if (isTemplate && /\{.*\}/.test(uri.value)) throw new Error("Fill in the parts in braces.");
    return `"uri":${JSON.stringify(isTemplate ? uri.value : name)}`;
  }
  return {
    about: facts([
      ["Name", alias],
      ["Type", textOf(definition.mimeType)],
    ]),
    inputs: isTemplate && field("URI", uri, "This is a template. Replace each part in braces."),
    verb: "Read",
    method: "resources/read",
    params,
  };
}

export const resources = (parameters, me) =>
  explorer(
    { page: "resources", title: "Resources", noun: "resource", list, detail },
    parameters,
    me,
  );
