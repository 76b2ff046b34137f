// The calls that wait for a person, with all that they would send.

import { getText, MAX_PAGE, path, post } from "./api.js";
import { badge, code, empty, heading, input, mono, note } from "./controls.js";
import { h, setText } from "./dom.js";
import { member, parts, pretty } from "./json.js";
import { queue } from "./queue.js";
import { href } from "./router.js";
import { count, number, revealed, timeUntil } from "./text.js";

function card(text) {
  const approval = JSON.parse(text);
  const { id, phase, rule, objection } = approval;
  const tool = revealed(approval.tool);
  const reason = input({
    placeholder: "Reason (optional)",
    "aria-label": `Reason for ${tool}`,
    maxlength: 250,
  });
  const choice = (label, decision, verdict, tone) => ({
    label,
    name: `${label} ${tool}`,
    tone,
    isPrimary: decision === "approve",
    async run() {
      const body = { decision, reason: reason.value.trim() || undefined };
      const decided = await post(path`v1/approvals/${id}`, body);
      return decided.waits_for_client ? `${verdict} It runs when its client comes back.` : verdict;
    },
  });
  const left = h("small", { class: "expiry" });
  const asker = `${approval.user ?? approval.principal}, through the agent ${approval.agent}`;
  const title = [h("h2", {}, mono(tool)), phase === "result" && badge("its result waits", "warn")];
  return {
    content: [
      h("div", { class: "top" }, title, left),
      h(
        "div",
        {},
        h("p", {}, rule && h("b", {}, `${revealed(rule)}: `), revealed(approval.reason)),
        h("small", {}, `From ${revealed(asker)}`),
      ),
      code(pretty(member(text, "arguments") ?? "{}"), "Arguments"),
      approval.result && code(approval.result, "Result"),
      objection && note("warn", `You may not approve this call: ${revealed(objection)}`),
    ],
    extra: reason,
    choices: [
      choice("Deny", "deny", "Denied.", "bad"),
      !objection && choice("Approve", "approve", "Approved.", "good"),
    ].filter(Boolean),
    update: () => setText(left, `expires in ${timeUntil(approval.expires_at)}`),
  };
}

/** With `id`, only that call is shown, so that a link cannot lead to a click on another. */
export function approvals({ id }) {
  const key = (text) => JSON.parse(member(text, "id"));
  const none = id
    ? empty("approvals", "This call is not waiting", "It was decided or cancelled, or it expired.")
    : empty("approvals", "No call is waiting", "A rule with the action ask holds calls here.");
  const goneText = "No longer waiting: it was decided elsewhere, cancelled, or it expired.";
  const list = queue({ key, make: card, none, goneText });
  const summary = h("span", {}, "Loading…");
  const all = id && h("a", { class: "button", href: href("approvals") }, "Show all");
  return {
    element: [heading("Approvals", summary, all || list.clear), list.element],
    intervalMs: 1000,
    async refresh() {
      const answer = await getText(`v1/approvals?limit=${MAX_PAGE}`);
      const [pending, total] = [
        parts(member(answer, "approvals")),
        Number(member(answer, "total")),
      ];
      list.show(id ? pending.filter((text) => key(text) === id) : pending);
      const cut = pending.length === MAX_PAGE ? `, the oldest ${number(MAX_PAGE)} shown` : "";
      setText(summary, `${count(total, "call")} waiting${cut}`);
    },
  };
}
