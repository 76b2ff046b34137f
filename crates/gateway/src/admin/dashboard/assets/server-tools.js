// One server's tools: what each costs in tokens, and a switch for each.

import { get, path, SLOW, withQuery } from "./api.js";
import { action, aside, badge, empty, meter, mono } from "./controls.js";
import { h, setText } from "./dom.js";
import { href } from "./router.js";
import { table } from "./table.js";
import { count, number, revealed, textOf } from "./text.js";

/** How long a list is kept. It is read again at once after a switch, or if the server changes. */
const LIST_TTL_MS = 10_000;

const STATES = {
  on: ["on", "good"],
  off: ["off", ""],
  hidden: ["hidden by a rule", "warn"],
  withheld: ["withheld by its pin", "warn"],
};

export function serverTools(agent, server, onChanged) {
  let [listedAt, listedFor, home] = [-Infinity, undefined, undefined];

  function toggle({ name, state }) {
    const isOn = state !== "off";
    const attributes = {
      role: "switch",
      "aria-checked": String(isOn),
      "aria-label": revealed(name),
    };
    return action("", attributes, async () => {
      await home.toggle(server, { tools: { [name]: !isOn } });
      listedAt = -Infinity;
      onChanged();
      return `Switched ${name} ${isOn ? "off" : "on"}.`;
    });
  }
  const nameCell = ({ name, exposed_name, state, description }) => [
    state === "on"
      ? h("a", { href: href("tools", { agent, name: exposed_name }) }, mono(name))
      : mono(name),
    h("small", { class: "clamped" }, revealed(description)),
  ];
  const stateCell = (tool) => [
    tool.canSwitch && toggle(tool),
    (!tool.canSwitch || !["on", "off"].includes(tool.state)) && badge(...STATES[tool.state]),
  ];
  const columns = [
    { title: "Tool", kind: "main", cell: nameCell },
    {
      title: "Tokens",
      kind: "number",
      cell: (it) => [number(it.tokens), meter(it.tokens, it.most)],
    },
    { title: "State", kind: "number", cell: stateCell },
  ];
  const none = empty("tools", "No tools", "The server offers none, or it has not connected.");
  const list = table({ label: "Tools", columns, key: (tool) => tool.name, none });
  const summary = aside("Listing…");

  return {
    element: [summary, list.element],
    /** `version` is any text that changes when the list may have. `editable` keeps the entry. */
    async refresh(version, editable) {
      if (version === listedFor && performance.now() - listedAt < LIST_TTL_MS) return;
      [listedAt, listedFor, home] = [performance.now(), version, editable];
      const answer = await get(withQuery(path`v1/agents/${agent}/tools`, { server }), SLOW);
      const tools = answer.tools.filter((tool) => tool.server === server);
      const most = tools.reduce((sofar, tool) => Math.max(sofar, tool.tokens), 0);
      list.show(
        tools.map(({ definition, ...tool }) => {
          const description = textOf(definition?.description).slice(0, 400);
          return { ...tool, description, most, canSwitch: Boolean(home) };
        }),
      );
      const on = answer.servers.find((it) => it.name === server) ?? { tools: 0, tokens: 0 };
      const cost = `They take about ${count(on.tokens, "token")} of a model's context`;
      setText(
        summary,
        tools.length ? `${on.tools} of ${count(tools.length, "tool")} on. ${cost}.` : "",
      );
    },
  };
}
