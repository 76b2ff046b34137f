// Tools that are withheld because their definitions changed.

import { get, path, post, withQuery } from "./api.js";
import { badge, empty, heading, mono } from "./controls.js";
import { h, setText } from "./dom.js";
import { queue } from "./queue.js";
import { count, revealed } from "./text.js";

/** One line of a unified diff. */
function line(text) {
  const shown = `${revealed(text)}\n`;
  if (text.startsWith("+")) return h("ins", { class: "good" }, shown);
  return text.startsWith("-") ? h("del", { class: "bad" }, shown) : shown;
}

function card({ id, agent, server, tool, pinned, diff }, mayAccept) {
  const name = revealed(tool ?? "the instructions");
  const accept = {
    label: "Accept",
    name: `Accept ${name}`,
    tone: "good",
    isPrimary: true,
    async run() {
      // The id names this exact change, so a later change is never accepted unseen.
      await post(withQuery(path`v1/pins/${id}/accept`, { agent, server, tool }));
      return "Accepted.";
    },
  };
  const top = h(
    "div",
    { class: "top" },
    h("h2", {}, mono(name)),
    badge(pinned ? "changed" : "new", "warn"),
    h("small", {}, server, agent !== "*" && `, of the agent ${agent}`),
  );
  // Only the first two lines can be the diff's header. A later one is the server's text.
  const lines = diff
    .trimEnd()
    .split("\n")
    .filter((text, at) => at > 1 || !/^(---|\+\+\+) /.test(text));
  return {
    content: [top, h("pre", { role: "group", "aria-label": "What changed" }, lines.map(line))],
    extra: !mayAccept && h("small", {}, "An admin can accept this change."),
    choices: mayAccept ? [accept] : [],
  };
}

export function pins(_parameters, me) {
  const list = queue({
    key: (change) => change.id,
    make: (change) => card(change, me.roles.includes("admin")),
    none: empty(
      "pins",
      "No pinned tool has changed",
      "When a pinned server changes a tool, the tool is withheld until you accept the change here.",
    ),
    goneText: "No longer pending: it was accepted elsewhere, or it changed again.",
  });
  const summary = h("span", {}, "Loading…");
  return {
    element: [heading("Pins", summary, list.clear), list.element],
    async refresh() {
      const { changes } = await get("v1/pins");
      list.show(changes);
      setText(summary, `${count(changes.length, "change")} to review`);
    },
  };
}
