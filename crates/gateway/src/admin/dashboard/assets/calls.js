// The Calls page: calls as they end, on every node, whether or not they are audited.

import { get } from "./api.js";
import { button, empty, heading, mono, note, searchBox } from "./controls.js";
import { h, setText } from "./dom.js";
import { decisionBadge, outcomeBadge } from "./outcomes.js";
import { table } from "./table.js";
import { clock, duration, matcher, revealed } from "./text.js";

/** The most that the gateway gives. */
const LIMIT = 500;

const COLUMNS = [
  { title: "Time", kind: "time", cell: (call) => clock(call.at) },
  {
    title: "What",
    kind: "main",
    cell: (call) => mono(call.tool ?? `${call.method} of ${call.server}`),
  },
  { title: "Who", cell: (call) => revealed(call.user ?? call.principal) },
  { title: "Agent", cell: (call) => call.agent },
  {
    title: "Decision",
    cell: (call) => [
      decisionBadge(call.decision),
      call.rule && h("small", {}, revealed(call.rule)),
    ],
  },
  { title: "Outcome", cell: (call) => outcomeBadge(call.outcome) },
  { title: "Took", kind: "number", cell: (call) => duration(call.duration_ms) },
];

export function calls(parameters) {
  let [seen, isPaused] = [[], false];
  const none = empty(
    "calls",
    "",
    "Each call appears here as it ends, from when this page is opened.",
  );
  const list = table({ label: "Calls", columns: COLUMNS, key: (call) => call.id, none });
  const [search, warnings] = [searchBox("Search calls", parameters.q, show), note("warn")];
  const pause = button("Pause", {}, () => {
    isPaused = !isPaused;
    setText(pause, isPaused ? "Resume" : "Pause");
  });
  function show() {
    const matches = matcher(search.value);
    const found = seen.filter((it) =>
      matches(
        it.tool,
        it.server,
        it.user,
        it.principal,
        it.agent,
        it.decision,
        it.rule,
        it.outcome,
      ),
    );
    setText(none.querySelector("h2"), seen.length > 0 ? "No call matches" : "No calls yet");
    list.show(found);
  }
  return {
    element: [
      heading("Calls", "As they happen, newest first", search, pause),
      warnings,
      list.element,
    ],
    intervalMs: 1000,
    async refresh() {
      const answer = await get(`v1/calls?limit=${LIMIT}`);
      if (isPaused) return;
      seen = answer.calls;
      setText(warnings, answer.warnings.join("\n"));
      show();
    },
  };
}
