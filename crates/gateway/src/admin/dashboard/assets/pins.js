// Tools that are withheld because their definitions changed.

import { get, path, post } from "./api.js";
import { action, badge, empty, h, heading, keyed, revealed } from "./dom.js";

/** One line of a unified diff. */
function line(text) {
  const shown = `${revealed(text)}\n`;
  if (text.startsWith("+")) return h("ins", { class: "good" }, shown);
  return text.startsWith("-") ? h("del", { class: "bad" }, shown) : shown;
}

function card({ id, agent, server, tool, pinned, diff }) {
  const name = revealed(tool ?? "the instructions");
  const accept = action(
    "Accept",
    { class: "primary", "aria-label": `Accept ${name}` },
    async () => {
      // The id names this exact change, so a later change is never accepted unseen.
      await post(path`v1/pins/${id}/accept`);
      return `Accepted ${name} of ${server}.`;
    },
  );
  const top = h(
    "div",
    { class: "top" },
    h("h3", {}, h("code", {}, name)),
    badge(pinned ? "changed" : "new", "warn"),
    h("span", { class: "facts" }, server, agent !== "*" && `, of the agent ${agent}`),
    h("span", { class: "buttons" }, accept),
  );
  const lines = diff
    .trimEnd()
    .split("\n")
    .filter((text) => !/^(---|\+\+\+) \w/.test(text));
  const region = { tabindex: 0, role: "region", "aria-label": "What changed" };
  return { element: h("li", { class: "card stack" }, top, h("pre", region, lines.map(line))) };
}

export function pins() {
  const [list, none] = [h("ul", { class: "stack" }), empty("No pinned tool has changed.")];
  const show = keyed(list, (change) => change.id, card);
  return {
    element: [heading("Pins", "Tools withheld because their definitions changed"), list, none],
    async refresh() {
      const { changes } = await get("v1/pins");
      show(changes);
      none.hidden = changes.length > 0;
    },
  };
}
