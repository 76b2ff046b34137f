// The Prompts page: search for a prompt, and get its messages.

import { get, path, SLOW } from "./api.js";
import { explorer } from "./explorer.js";
import { schemaFields } from "./form.js";
import { isObject, listOf } from "./schema.js";
import { textOf } from "./text.js";

async function list(agent) {
  const { prompts } = await get(path`v1/agents/${agent}/prompts`, SLOW);
  return prompts.map(({ server, name, definition }) => ({
    name: definition.name,
    alias: `${server}__${name}`,
    description: textOf(definition.description),
    server,
    taken: listOf(definition.arguments).filter(isObject),
  }));
}

function detail({ name, taken }) {
  const property = ({ name: key, description }) => [key, { type: "string", description }];
  const editor = schemaFields({
    properties: Object.fromEntries(taken.map(property)),
    required: taken.filter((it) => it.required).map((it) => it.name),
  });
  return {
    inputs: taken.length > 0 && editor.element,
    verb: "Get",
    method: "prompts/get",
    params: () => `"name":${JSON.stringify(name)},"arguments":${editor.read()}`,
  };
}

export const prompts = (parameters, me) =>
  explorer({ page: "prompts", title: "Prompts", noun: "prompt", list, detail }, parameters, me);
