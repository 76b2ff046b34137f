// The records of the audit trail, as rows of a table.

import { button, code, facts, mono } from "./controls.js";
import { tell } from "./dialog.js";
import { h } from "./dom.js";
import { member, pretty } from "./json.js";
import { decisionBadge, outcomeBadge } from "./outcomes.js";
import { duration, moment, phrases, revealed } from "./text.js";

const EVENT_LABELS = {
  approval: "Approval, not a call",
  intent: "About to be sent",
  admin: "Change",
  auth: "Access",
  gap: "Records were lost",
};

/** Parses records, and folds the steps of each call into its record, so that a call is one row. */
export function folded(texts) {
  const records = texts.map((text) => ({ ...JSON.parse(text), text, steps: [] }));
  const ends = records.filter((record) => record.event === "call" && record.call);
  const calls = new Map(ends.map((record) => [record.call, record]));
  return records.filter((record) => {
    const call = record.event !== "call" && calls.get(record.call);
    if (call) call.steps.push(record);
    return !call;
  });
}

const subjectOf = (record) => record.tool ?? record.action ?? record.method ?? record.event;
const reasonOf = (record) => record.reason ?? record.steps.find((step) => step.reason)?.reason;

function showRecord(record) {
  const args = member(record.text, "arguments");
  const raw = [record, ...record.steps].map(({ text }) => pretty(text)).join("\n");
  tell(
    mono(subjectOf(record)),
    facts([
      ["Time", moment(record.at)],
      ["Person", record.user],
      ["Principal", record.principal],
      ["Session", record.session],
      ["Target", record.target],
      ["Rule", record.rule],
      ["Decided by", record.approver],
      ["Reason", reasonOf(record)],
      ["Outcome", outcomeBadge(record.outcome)],
    ]),
    args && [h("h3", {}, "Arguments"), code(pretty(args), "Arguments")],
    h("details", {}, h("summary", {}, "As recorded"), code(raw, "Record")),
  );
}

const remark = (...all) => phrases(...all) && h("small", {}, revealed(phrases(...all)));

export const COLUMNS = [
  { title: "Time", kind: "time", cell: (record) => moment(record.at) },
  {
    title: "What",
    kind: "main",
    cell: (record) => [
      button(mono(subjectOf(record)), { class: "link" }, () => showRecord(record)),
      remark(EVENT_LABELS[record.event], record.target),
    ],
  },
  {
    title: "Who",
    kind: "wide",
    cell: (record) => revealed(record.user ?? record.principal ?? record.address),
  },
  { title: "Agent", cell: (record) => revealed(record.agent) },
  {
    title: "Decision",
    kind: "wide",
    cell: (record) => [
      decisionBadge(record.decision),
      remark(
        record.rule,
        record.approver && `by ${record.approver.replace(/^user:/, "")}`,
        reasonOf(record),
      ),
    ],
  },
  { title: "Outcome", cell: (record) => outcomeBadge(record.outcome) },
  {
    title: "Took",
    kind: "number",
    cell: (record) => record.duration_ms != null && duration(record.duration_ms),
  },
];
