// The Servers page: the state of each server, and the traffic through all of them.

import { get } from "./api.js";
import { chart } from "./charts.js";
import { empty, heading, note, searchBox } from "./controls.js";
import { h, patch, setText } from "./dom.js";
import { href } from "./router.js";
import { asUnknown, identified, isDown, stateBadge } from "./server-status.js";
import { table } from "./table.js";
import { count, duration, matcher, number, phrases, revealed } from "./text.js";

const keyOf = (agent, name) => JSON.stringify([agent, name]);

function nameCell(row) {
  const { agent, name, owner, warnings, findings, withheld } = row;
  const remarks = phrases(
    owner,
    row.needs_login && !row.awaits_user && "needs a login",
    withheld?.length && `${count(withheld.length, "tool")} withheld`,
    warnings.length + findings.length && count(warnings.length + findings.length, "warning"),
  );
  return [
    h("a", { href: href("server", { agent, name }) }, name),
    remarks && h("small", {}, remarks),
    isDown(row) && h("p", { class: "problem clamped" }, revealed(row.error)),
  ];
}

const COLUMNS = [
  { title: "Server", kind: "main", cell: nameCell },
  { title: "State", cell: stateBadge },
  { title: "Agent", cell: (row) => row.agent },
  { title: "Transport", kind: "time", cell: (row) => phrases(row.transport, row.era) },
  {
    title: "Tools",
    kind: "number",
    cell: (row) => (row.era || row.tools > 0) && number(row.tools),
  },
  { title: "Calls", kind: "number", cell: ({ traffic }) => traffic && number(traffic.calls) },
  { title: "Failed", kind: "number", cell: ({ traffic }) => traffic && number(traffic.failures) },
  {
    title: "Median",
    kind: "number",
    cell: ({ traffic }) => traffic?.median_ms != null && duration(traffic.median_ms),
  },
];

const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

/** One row for each server, whatever the number of its copies. */
const distinct = (rows) => [
  ...new Map(rows.map((row) => [keyOf(row.agent, row.name), row])).values(),
];

function tiles(rows, isKnown) {
  const down = distinct(rows.filter(isDown)).length;
  const tile = (label, value, tone = "") =>
    h(
      "li",
      { class: `card ${isKnown ? tone : ""}` },
      h("b", {}, isKnown ? number(value) : "–"),
      " ",
      h("span", {}, label),
    );
  return [
    tile("connected", distinct(rows.filter((row) => row.state === "connected")).length),
    tile("down", down, down ? "bad" : ""),
    tile("tools", sum(distinct(rows.toSorted((a, b) => a.tools - b.tools)), "tools")),
    tile("in flight", sum(rows, "calls_in_flight")),
  ];
}

function firstRun(isAdmin) {
  const link = (label, tab, style) =>
    h("a", { class: `button ${style}`, href: href("add-server", { tab }) }, label);
  return empty(
    "servers",
    "No servers yet",
    isAdmin
      ? "Bring in the servers that your editors already use, or add one."
      : "An admin can add them.",
    isAdmin && [
      link("Import from your editors", "Import", "primary"),
      link("Search the registry", "Registry", ""),
    ],
  );
}

export function servers(parameters, me) {
  const isAdmin = me.roles.includes("admin");
  const rate = chart(
    "Calls per second",
    [
      { label: "all", field: "calls_per_second", tone: "accent" },
      { label: "failed", field: "failures_per_second", tone: "bad" },
    ],
    (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }),
  );
  const latency = chart(
    "Latency",
    [
      { label: "median", field: "median_ms", tone: "accent" },
      { label: "95th percentile", field: "p95_ms", tone: "warn" },
    ],
    duration,
  );
  let rows = [];
  const [summary, figures, warnings] = [
    h("span", {}, "Loading…"),
    h("ul", { class: "tiles" }),
    note("warn"),
  ];
  const search = searchBox("Search servers", parameters.q, showRows);
  const list = table({
    label: "Servers",
    columns: COLUMNS,
    key: (row) => row.id,
    none: empty("servers", "No server matches"),
  });
  const charts = h("div", { class: "charts" }, rate.element, latency.element);
  const overview = h("div", { class: "stack" }, figures, charts);
  const content = h("div", { class: "stack", hidden: true }, overview, list.element);
  const welcome = firstRun(isAdmin);
  const add =
    isAdmin && h("a", { class: "button primary", href: href("add-server") }, "Add a server");

  function showRows() {
    const matches = matcher(search.value);
    const found = rows.filter((row) => matches(row.name, row.agent, row.state, row.owner));
    list.show(found.sort((a, b) => isDown(b) - isDown(a)));
    overview.hidden = search.value !== "";
  }

  return {
    element: [heading("Servers", summary, search, add), warnings, content, welcome],
    intervalMs: 1000,
    async refresh() {
      const [status, activity] = await Promise.all([get("v1/status"), get("v1/activity")]);
      // Traffic is counted by server and by node, so it is true of a row only if that is the only one.
      const traffic = new Map(activity.servers.map((it) => [keyOf(it.agent, it.server), it]));
      const copies = Map.groupBy(status.servers, (row) => keyOf(row.agent, row.name));
      rows = identified(status).map((row) => {
        const key = keyOf(row.agent, row.name);
        return copies.get(key).length === 1 ? { ...row, traffic: traffic.get(key) } : row;
      });
      const nodes = status.nodes.length;
      const where = nodes > 1 ? ` on ${nodes} nodes. The charts are of the node that answers` : "";
      setText(summary, count(copies.size, "server") + where);
      setText(warnings, status.warnings.join("\n"));
      patch(figures, tiles(rows, true));
      showRows();
      [content.hidden, search.hidden] = [rows.length === 0, rows.length === 0];
      welcome.hidden = rows.length > 0;
      rate.update(activity.points);
      latency.update(activity.points);
    },
    lost() {
      rows = rows.map(asUnknown);
      patch(figures, tiles(rows, false));
      showRows();
    },
  };
}
