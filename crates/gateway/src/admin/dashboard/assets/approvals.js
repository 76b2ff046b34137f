// The calls that wait for a person, with exactly what they would send.

import { getText, path, post } from "./api.js";
import {
  action,
  badge,
  code,
  duration,
  empty,
  h,
  heading,
  keyed,
  revealed,
  setText,
} from "./dom.js";
import { member, parts, pretty } from "./json.js";

function card(text) {
  const approval = JSON.parse(text);
  const { id, tool, phase } = approval;
  const left = h("span");
  const note = h("input", { placeholder: "Reason (optional)", "aria-label": `Reason for ${tool}` });
  const decide = (label, attributes, decision, done) =>
    action(label, { ...attributes, "aria-label": `${label} ${tool}` }, async () => {
      const body = { decision, reason: note.value || undefined };
      const decided = await post(path`v1/approvals/${id}`, body);
      const when = decided.waits_for_client ? " It runs if its client comes back for it." : "";
      return `${done} ${tool}.${when}`;
    });
  const asker = `${approval.user ?? approval.principal}, through the agent ${approval.agent}`;
  const top = h(
    "div",
    { class: "top" },
    h("h3", {}, h("code", {}, revealed(tool))),
    badge(phase === "result" ? "its result waits" : "waiting", "warn"),
    h("span", { class: "facts" }, revealed(asker), " · ", left),
  );
  const element = h(
    "li",
    { class: "card stack" },
    top,
    h("p", {}, approval.rule && h("b", {}, `${approval.rule}: `), approval.reason),
    code(pretty(member(text, "arguments") ?? "{}"), "Arguments"),
    approval.result && code(approval.result, "Result"),
    h(
      "div",
      { class: "buttons" },
      note,
      decide("Deny", {}, "deny", "Denied"),
      decide("Approve", { class: "primary" }, "approve", "Approved"),
    ),
  );
  const seconds = () => Math.max(1, Math.round((approval.expires_at - Date.now()) / 1000));
  return { element, update: () => setText(left, `expires in ${duration(seconds() * 1000)}`) };
}

export function approvals() {
  const [list, none] = [h("ul", { class: "stack" }), empty("No call is waiting.")];
  const show = keyed(list, (text) => member(text, "id"), card);
  return {
    element: [heading("Approvals", "Calls that a rule holds until a person decides"), list, none],
    async refresh() {
      const pending = parts(member(await getText("v1/approvals"), "approvals"));
      show(pending);
      none.hidden = pending.length > 0;
    },
  };
}
