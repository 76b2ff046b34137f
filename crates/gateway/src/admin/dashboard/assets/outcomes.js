// How a decision and an outcome look, wherever a call is shown.

import { badge } from "./controls.js";

const DECISION_TONES = { allow: "good", ask: "warn", deny: "bad" };
const OUTCOME_TONES = {
  ok: "good",
  approved: "good",
  running: "accent",
  sending: "accent",
  waiting: "warn",
  expired: "warn",
  input_required: "warn",
  cancelled: "",
};

export const decisionBadge = (decision) => decision && badge(decision, DECISION_TONES[decision]);

export const outcomeBadge = (outcome) =>
  outcome && badge(outcome.replaceAll("_", " "), OUTCOME_TONES[outcome] ?? "bad");
