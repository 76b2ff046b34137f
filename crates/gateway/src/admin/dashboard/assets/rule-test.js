// Tries a call against the rules, as `mcpool policy test` does. No call is made.

import { path, sendText } from "./api.js";
import {
  aside,
  badge,
  buttons,
  code,
  disclosure,
  field,
  fields,
  form,
  input,
  note,
  section,
  select,
  submit,
  textarea,
} from "./controls.js";
import { fill, h } from "./dom.js";
import { member, pretty } from "./json.js";
import { decisionBadge } from "./outcomes.js";
import { commaList, revealed } from "./text.js";

const asText = (text) => JSON.stringify(text);
const asList = (text) => JSON.stringify(commaList(text));

/** JSON is passed on as typed, so that the rules see the same numbers. */
function asJson(text, label) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    throw new Error(`${label} must be JSON.`);
  }
}

function verdict(text) {
  const { decision, rule, reason, approver, listed, rules, warnings } = JSON.parse(text);
  const why = rule
    ? `by the rule ${rule}${reason ? `: ${reason}` : ""}`
    : (reason ?? "No rule objects.");
  const part = ({ name, matched, detail }) =>
    h(
      "li",
      {},
      h("div", {}, h("p", {}, h("b", {}, revealed(name))), h("small", {}, revealed(detail))),
      matched ? badge("matches", "accent") : badge("no match"),
    );
  const [args, result] = ["arguments", "result"].map((key) => member(text, key) ?? "null");
  return [
    h("p", { class: "top" }, decisionBadge(decision), h("span", {}, revealed(why))),
    approver && aside(`It would wait for the ${approver}.`),
    !listed && aside("This caller would not see it listed."),
    warnings.map((warning) => note("warn", revealed(warning))),
    h("ul", { class: "rows" }, rules.map(part)),
    args !== "null" &&
      disclosure("The arguments, after any rewrite", code(pretty(args), "Final arguments")),
    result !== "null" &&
      disclosure("The result, after any redaction", code(pretty(result), "Final result")),
  ];
}

export function ruleTest(agent, name) {
  const members = [];
  function part(key, label, control, encode) {
    const text = () => control.value.trim();
    members.push(() => text() && `"${key}":${encode(text(), label)}`);
    return field(label, control);
  }
  const json = (key, label, placeholder) => part(key, label, textarea({ placeholder }), asJson);
  const output = h("div", { class: "stack output", role: "status", "aria-label": "Verdict" });
  const clear = () => fill(output);
  async function run() {
    clear();
    const body = `{${members.map((read) => read()).filter(Boolean)}}`;
    fill(output, verdict(await sendText("POST", path`v1/agents/${agent()}/rules/test`, { body })));
  }
  const nameBox = input({ value: name, required: true, placeholder: "server__tool" });
  const inputs = form(
    run,
    fields(
      part("name", "Name", nameBox, asText),
      part("kind", "Kind", select({}, ["tool", "prompt", "resource"]), asText),
    ),
    json("arguments", "Arguments", '{"force": true}'),
    disclosure(
      "The caller, and a result",
      fields(
        part("user", "Person", input(), asText),
        part("principal", "Principal", input(), asText),
      ),
      json("claims", "Claims", '{"groups": ["finance"]}'),
      part("labels", "Labels", input({ placeholder: "private, untrusted" }), asList),
      json("counters", "Counters", '{"writes": 3}'),
      json("annotations", "Annotations", '{"readOnlyHint": true}'),
      json("result", "Result", '{"content": [{"type": "text", "text": "…"}]}'),
    ),
    buttons(submit("Test")),
  );
  // A verdict must not stand beside a call that it is not about.
  inputs.addEventListener("input", clear);
  return {
    element: section("Try a call", aside("Nothing is sent to the tool."), inputs, output),
    clear,
  };
}
