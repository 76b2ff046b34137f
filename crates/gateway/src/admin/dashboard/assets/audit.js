// The audit log, newest first.

import { getText } from "./api.js";
import { badge, code, duration, empty, h, heading, keyed, revealed } from "./dom.js";
import { member, parts, pretty } from "./json.js";

const PAGE = 100;
const TONES = { ok: "good", approved: "good", cancelled: "", expired: "warn" };
const COLUMNS = ["Time", "Caller", "Agent", "Tool", "Decision", "Outcome"];

function row(text) {
  const record = JSON.parse(text);
  const args = member(text, "arguments");
  const tool = h("code", {}, revealed(record.tool ?? record.method ?? "records were lost"));
  const cells = [
    new Date(record.at).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }),
    revealed(record.user ?? record.principal ?? ""),
    record.agent,
    args && args !== "null"
      ? h("details", {}, h("summary", {}, tool), code(pretty(args), "Arguments"))
      : tool,
    [record.decision, record.rule, record.approver && `by ${record.approver}`]
      .filter(Boolean)
      .join(" · "),
    record.outcome && badge(record.outcome, TONES[record.outcome] ?? "bad"),
  ];
  const took = h(
    "td",
    { class: "number" },
    record.duration_ms != null && duration(record.duration_ms),
  );
  return { element: h("tr", {}, [...cells.map((cell) => h("td", {}, cell)), took]) };
}

export function audit() {
  /** The `before` cursor of each older page opened so far. Empty on the newest page. */
  const turned = [];
  let earlier;
  const turn = (change) => () => {
    change();
    dispatchEvent(new Event("stale"));
  };
  const search = h("input", {
    type: "search",
    placeholder: "Filter by tool",
    "aria-label": "Filter by tool",
    oninput: turn(() => turned.splice(0)),
  });
  const newer = h("button", { type: "button", onclick: turn(() => turned.pop()) }, "Newer");
  const older = h("button", { type: "button", onclick: turn(() => turned.push(earlier)) }, "Older");
  const titles = [...COLUMNS.map((it) => h("th", {}, it)), h("th", { class: "number" }, "Took")];
  const [body, none] = [h("tbody"), empty("Nothing is recorded.")];
  const table = h("table", {}, h("thead", {}, h("tr", {}, titles)), body);
  const card = h("div", { class: "card table", hidden: true }, table);
  const show = keyed(body, (text) => member(text, "id"), row);

  function query() {
    const parameters = new URLSearchParams({ limit: PAGE });
    if (search.value) parameters.set("tool", `*${search.value.replace(/[[\]{}\\]/g, "")}*`);
    if (turned.length) parameters.set("before", turned.at(-1));
    return String(parameters);
  }

  const pages = h("div", { class: "buttons" }, newer, older);
  return {
    element: [heading("Audit", "Who called what, and what was decided", search), card, none, pages],
    async refresh() {
      const asked = query();
      const answer = await getText(`v1/audit?${asked}`);
      if (asked !== query()) return;
      const records = parts(member(answer, "records")).reverse();
      earlier = JSON.parse(answer).earlier;
      show(records);
      [card.hidden, none.hidden] = [records.length === 0, records.length > 0];
      [newer.hidden, older.hidden] = [turned.length === 0, !earlier || records.length < PAGE];
    },
  };
}
