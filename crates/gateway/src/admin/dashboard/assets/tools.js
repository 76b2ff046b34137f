// The Tools page: search for a tool, read it, and call it.

import { getText, path, SLOW } from "./api.js";
import { badge } from "./controls.js";
import { h } from "./dom.js";
import { explorer } from "./explorer.js";
import { argumentsForm } from "./form.js";
import { member, parts } from "./json.js";
import { href } from "./router.js";
import { count, phrases, revealed, textOf } from "./text.js";

async function list(agent) {
  const answer = await getText(path`v1/agents/${agent}/tools`, SLOW);
  return parts(member(answer, "tools")).flatMap((text) => {
    const { state, server, name, exposed_name, tokens, definition } = JSON.parse(text);
    if (state !== "on") return [];
    const [description, hints] = [textOf(definition.description), definition.annotations];
    const alias = `${server}__${name}`;
    return { name: exposed_name, alias, agent, server, description, hints, tokens, text };
  });
}

function detail({ name, alias, agent, hints, tokens, text }) {
  const form = argumentsForm(member(member(text, "definition"), "inputSchema"));
  const about = h(
    "p",
    { class: "top" },
    hints?.readOnlyHint === true && badge("says it only reads", "good"),
    hints?.destructiveHint === true && badge("says it is destructive", "bad"),
    h(
      "small",
      {},
      phrases(
        name !== alias && `Rules know it as ${revealed(alias)}`,
        `About ${count(tokens, "token")}`,
      ),
    ),
    h("a", { href: href("rules", { agent, name: alias }) }, "Try it against the rules"),
  );
  return {
    about,
    inputs: form.element,
    verb: "Call",
    method: "tools/call",
    params: () => `"name":${JSON.stringify(name)},"arguments":${form.read()}`,
  };
}

function remark(items) {
  const tokens = items.reduce((sum, item) => sum + item.tokens, 0);
  return tokens ? `, which take about ${count(tokens, "token")} of a model's context` : "";
}

export const tools = (parameters, me) =>
  explorer({ page: "tools", title: "Tools", noun: "tool", list, detail, remark }, parameters, me);
