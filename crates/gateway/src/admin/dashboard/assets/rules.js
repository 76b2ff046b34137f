// The Rules page: the rules that bind an agent, beside a form that tries a call against them.

import { get, getAll, path } from "./api.js";
import { agentMenu, badge, code, empty, facts, heading, mono } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { decisionBadge } from "./outcomes.js";
import { refreshNow } from "./router.js";
import { ruleTest } from "./rule-test.js";
import { count, revealed } from "./text.js";

function ruleRow({ level, name, phase, action, reason, effect, written }) {
  const top = h(
    "div",
    { class: "top" },
    h("h2", {}, revealed(name)),
    decisionBadge(action),
    phase === "result" && badge("on results"),
    h("small", {}, level === "gateway" ? "binds every agent" : "binds this agent"),
  );
  const about = facts([
    ["Tools", written?.tools && mono([written.tools].flat().join(", "))],
    ["When", written?.when && mono(written.when)],
    ["Effect", effect],
    ["Reason", reason],
  ]);
  const source = written && code(JSON.stringify(written, null, 2), `The rule ${revealed(name)}`);
  const whole = source && h("details", {}, h("summary", {}, "As written"), source);
  return { element: h("li", {}, h("div", { class: "stack tight" }, top, about, whole)) };
}

export function rules(parameters) {
  const [summary, list] = [h("span", {}, "Loading…"), h("ul", { class: "card rows" })];
  const none = empty("rules", "No rules", [
    "Rules are written under ",
    mono("policies"),
    " in the config.",
  ]);
  const show = keyed(list, (rule) => JSON.stringify(rule), ruleRow);
  const agents = agentMenu(parameters.agent, () => {
    test.clear();
    refreshNow();
  });
  const test = ruleTest(() => agents.element.value, parameters.name);
  const split = h("div", { class: "split even" }, h("div", {}, list, none), test.element);
  return {
    element: [heading("Rules", summary, agents.element), split],
    intervalMs: 5000,
    async refresh() {
      agents.show((await getAll("v1/agents", "agents")).map(({ id }) => id));
      const agent = agents.element.value;
      const answer = await get(path`v1/agents/${agent}/rules`);
      show(answer.rules);
      none.hidden = answer.rules.length > 0;
      setText(summary, `${count(answer.rules.length, "rule")} for the agent ${agent}`);
    },
  };
}
