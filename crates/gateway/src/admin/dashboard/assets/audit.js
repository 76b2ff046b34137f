// The audit trail, newest first. Its filters and its page are kept in the address.

import { getText, SLOW, withQuery } from "./api.js";
import { exportRecords } from "./audit-export.js";
import { COLUMNS, folded } from "./audit-records.js";
import { action, button, buttons, empty, field, heading, input, note, select } from "./controls.js";
import { h, setText } from "./dom.js";
import { member, parts } from "./json.js";
import { go, href, refreshNow, remember } from "./router.js";
import { table } from "./table.js";

const PAGE = 100;
const EVENTS = [
  ["call", "Calls"],
  ["approval", "Approvals"],
  ["admin", "Changes"],
  ["auth", "Access"],
  ["intent", "Intents"],
  ["gap", "Gaps"],
];
const OUTCOMES =
  "ok error denied approved expired cancelled timeout unavailable rate_limited outcome_unknown";
/** What the page says of each `audit` of `/v1/me` that leaves calls out. */
const SCOPE_NOTES = {
  off: "Audit is off, so calls are not recorded. To record them, set audit: true in the config.",
  default:
    "Calls are recorded only if their caller has a credential, or their agent has rules. " +
    "To record every call, set audit: true in the config.",
};

/** The controls of the filter, by the name that each has in the address. */
function filterControls(values, isOwn) {
  const text = (name, attributes) => input({ value: values[name], ...attributes });
  const menu = (name, options) => select({}, [["", "Any"], ...options], values[name]);
  return Object.entries({
    text: ["Search", text("text", { type: "search", placeholder: "Any text in a record" })],
    agent: ["Agent", text("agent")],
    user: !isOwn && ["Person", text("user")],
    server: ["Server", text("server")],
    tool: ["Tool", text("tool")],
    rule: ["Rule", text("rule")],
    decision: ["Decision", menu("decision", ["allow", "ask", "deny"])],
    outcome: ["Outcome", text("outcome", { list: "outcomes" })],
    event: ["Kind", menu("event", EVENTS)],
    from: ["From", text("from", { type: "date" })],
    to: ["To", text("to", { type: "date" })],
  }).filter(([, control]) => control);
}

/** The start of a day, or of one some days later, in this browser's time zone. */
function dayStart(day, later = 0) {
  const start = new Date(`${day}T00:00`);
  return start.setDate(start.getDate() + later);
}

/** The API's query for what was typed. A tool is found by any part of its name. */
const queryFor = ({ from, to, tool, outcome, ...rest }) => ({
  ...rest,
  tool: tool && `*${tool.replace(/[[\]{}\\]/g, "?")}*`,
  outcome: outcome.replaceAll(" ", "_"),
  since: from && dayStart(from),
  until: to && dayStart(to, 1),
});

function trail({ name, title, text, url, isOwn }, parameters, me) {
  /** The `before` cursor of each older page opened so far. Empty on the newest page. */
  let turned = parameters.before?.split(",") ?? [];
  let earlier;
  const controls = filterControls(parameters, isOwn);
  const typed = () =>
    Object.fromEntries(controls.map(([key, [, control]]) => [key, control.value.trim()]));
  const pageUrl = () =>
    withQuery(url, { ...queryFor(typed()), before: turned.at(-1), limit: PAGE });
  function oninput() {
    turned = [];
    remember({ ...typed(), before: "" });
    refreshNow();
  }
  // A narrow screen shows only the search at first, unless another filter is in use.
  const isFiltered = controls.slice(1).some(([key]) => parameters[key]);
  const more = button("More filters", { "aria-expanded": String(isFiltered) }, () => {
    more.ariaExpanded = String(more.ariaExpanded !== "true");
  });
  const [first, ...others] = controls.map(([, [label, control]]) => field(label, control));
  const filters = h(
    "search",
    { class: "card filters", oninput },
    first,
    more,
    others,
    h(
      "datalist",
      { id: "outcomes" },
      OUTCOMES.split(" ").map((value) => h("option", { value })),
    ),
  );

  const turn = (label, cursors) =>
    button(label, { hidden: true }, () => go(name, { ...typed(), before: cursors().join(",") }));
  const newer = turn("Newer", () => turned.slice(0, -1));
  const older = turn("Older", () => [...turned, earlier]);
  const save = (label, format) =>
    action(label, {}, () => exportRecords(url, queryFor(typed()), format));
  const none = empty("audit", "");
  const clear = h("a", { href: href(name) }, "Clear the filters");
  none.append(clear);
  const list = table({ label: title, columns: COLUMNS, key: (record) => record.id, none });
  const scope = note("warn");

  return {
    element: [
      heading(title, text, save("Export CSV", "csv"), save("Export JSON", "jsonl")),
      scope,
      filters,
      list.element,
      buttons(newer, older),
    ],
    // A filter that matches little has the gateway read the whole trail.
    intervalMs: 5000,
    async refresh() {
      scope.className = me.audit === "off" ? "note warn" : "aside";
      setText(scope, isOwn && me.audit !== "off" ? "" : (SCOPE_NOTES[me.audit] ?? ""));
      const asked = pageUrl();
      const answer = await getText(asked, SLOW);
      if (asked !== pageUrl()) return;
      earlier = JSON.parse(member(answer, "earlier") ?? "null");
      list.show(folded(parts(member(answer, "records")).reverse()));
      clear.hidden = !Object.values(typed()).some(Boolean);
      setText(none.querySelector("h2"), clear.hidden ? "Nothing is recorded" : "No record matches");
      [newer.hidden, older.hidden] = [turned.length === 0, !earlier];
    },
  };
}

const EVERYONE = {
  name: "audit",
  title: "Audit",
  text: "Who called what, and what was decided",
  url: "v1/audit",
};
const OWN = {
  name: "my-calls",
  title: "My calls",
  text: "What was called in your name",
  url: "v1/me/audit",
  isOwn: true,
};

export const audit = (parameters, me) => trail(EVERYONE, parameters, me);
export const ownCalls = (parameters, me) => trail(OWN, parameters, me);
