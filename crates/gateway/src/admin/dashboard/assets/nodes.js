// The Nodes page: the gateways that share this store.

import { get } from "./api.js";
import { badge, empty, heading, mono, note } from "./controls.js";
import { h, setText } from "./dom.js";
import { table } from "./table.js";
import { count, number, revealed } from "./text.js";

function stateCell({ error, isUnknown }) {
  if (isUnknown) return badge("unknown");
  return error ? [badge("no answer", "bad"), h("small", {}, revealed(error))] : badge("up", "good");
}

const COLUMNS = [
  {
    title: "Node",
    kind: "main",
    cell: (node) => [h("b", {}, node.address), h("small", {}, mono(node.id))],
  },
  { title: "State", cell: stateCell },
  { title: "Version", cell: (node) => node.version },
  { title: "Config", cell: (node) => node.config && mono(node.config) },
  {
    title: "Servers connected",
    kind: "number",
    cell: (node) => !node.error && number(node.connected),
  },
];

export function nodes() {
  let known = [];
  const [summary, warnings] = [h("span", {}, "Loading…"), note("warn")];
  const none = empty(
    "nodes",
    "This gateway runs alone",
    "Gateways that share a Postgres store form a cluster, and appear here.",
  );
  const list = table({ label: "Nodes", columns: COLUMNS, key: (node) => node.id, none });
  return {
    element: [heading("Nodes", summary), warnings, list.element],
    async refresh() {
      const status = await get("v1/status");
      const connected = ({ id }) =>
        status.servers.filter((row) => row.node === id && row.state === "connected").length;
      // Whichever node answers comes first, and behind a balancer that changes with each request.
      known = status.nodes
        .map((node) => ({ ...node, connected: connected(node) }))
        .sort((a, b) => a.address.localeCompare(b.address));
      list.show(known);
      setText(warnings, status.warnings.join("\n"));
      setText(summary, count(known.length || 1, "node"));
    },
    lost: () => known.length > 0 && list.show(known.map((node) => ({ ...node, isUnknown: true }))),
  };
}
