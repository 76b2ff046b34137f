// What has been used of each quota, as a table.

import { remove, withQuery } from "./api.js";
import { meter } from "./controls.js";
import { destructive } from "./dialog.js";
import { h } from "./dom.js";
import { table } from "./table.js";
import { date, number, revealed } from "./text.js";

const ownerOf = ({ owner }) => revealed(owner?.replace(/^user\//, "") ?? "everyone");

const reset = (quota) =>
  destructive(
    "Reset",
    `${revealed(quota.rule)} for ${ownerOf(quota)}`,
    "What has been used goes back to nothing.",
    async () => {
      const { rule, owner, agent } = quota;
      await remove(withQuery("v1/quotas", { rule, owner, agent }));
      return "The quota is reset.";
    },
  );

const COLUMNS = [
  {
    title: "Rule",
    kind: "main",
    cell: (it) => [
      h("b", {}, revealed(it.rule)),
      it.agent && h("small", {}, `of the agent ${it.agent}`),
    ],
  },
  { title: "Whose", cell: ownerOf },
  {
    title: "Used",
    kind: "number",
    cell: ({ used, limit }) => [
      `${number(used)} of ${number(limit)}`,
      meter(used, limit, used < limit ? "accent" : "bad"),
    ],
  },
  { title: "Starts again", cell: (quota) => date(quota.resets_at) || "Never" },
];

export function quotaTable(mayReset) {
  const none = h(
    "p",
    { class: "card placeholder", hidden: true },
    "Nothing has been used of any quota.",
  );
  const list = table({
    label: "Quotas",
    columns: mayReset ? [...COLUMNS, { title: "Actions", kind: "actions", cell: reset }] : COLUMNS,
    key: ({ rule, agent, owner }) => JSON.stringify([rule, agent, owner]),
    none,
  });
  return { element: [h("h2", { class: "part" }, "Quotas"), list.element], show: list.show };
}
