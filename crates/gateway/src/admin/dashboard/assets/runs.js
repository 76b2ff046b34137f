// The requests that the person makes from the page. Each goes on while other pages are open, so
// that its owner can leave to approve it, and come back to its result.

import { replyContent } from "./content.js";
import { aside, badge, button, note, problem, toast } from "./controls.js";
import { fill, h, setText } from "./dom.js";
import { OutcomeUnknown, request } from "./mcp.js";
import { outcomeBadge } from "./outcomes.js";
import { questionForm } from "./question.js";
import { duration, phrases, revealed, textOf } from "./text.js";

/** A browser opens 6 connections to a host. Each run holds one, and the page needs the rest. */
const MAX_RUNNING = 3;

/** The controller of each request that is under way. */
const running = new Set();

/** By page, the panes from which a request was made, by their address, oldest first. */
const keptPanes = new Map();

export function panesOf(page) {
  if (!keptPanes.has(page)) keptPanes.set(page, new Map());
  return keptPanes.get(page);
}

/** Abandons every request and result, so that whoever signs in next sees none of it. */
export function forgetRuns() {
  for (const controller of running) controller.abort();
  keptPanes.clear();
}

addEventListener("beforeunload", (event) => running.size > 0 && event.preventDefault());

function outcomeOf(reply) {
  const { result, error } = JSON.parse(reply);
  if (!error && !result?.isError) return "ok";
  return textOf(result?._meta?.["mcpool/error"]?.kind) || "error";
}

function failure(error) {
  if (!(error instanceof OutcomeUnknown)) return problem(error.message);
  const advice = " The call may have run. Find out before you send it again.";
  return [h("p", {}, outcomeBadge("outcome_unknown")), note("warn", error.message, advice)];
}

/** Sends a request, and shows its progress, its questions and its reply in `output`. */
export async function run({ agent, method, params, name }, output) {
  if (running.size >= MAX_RUNNING) {
    throw new Error(`${MAX_RUNNING} of your calls are under way. Wait for one, or cancel it.`);
  }
  const [controller, started, questions] = [new AbortController(), performance.now(), new Map()];
  const progress = aside("Waiting for the result, or for an approval. You can leave this page.");
  const cancel = button("Cancel the call", {}, () => controller.abort());
  const announce = (text) => output.isConnected || controller.signal.aborted || toast(text);

  const onQuestion = (asked) =>
    new Promise((resolve) => {
      const element = questionForm(asked, (answer) => {
        element.remove();
        resolve(answer);
      });
      if (!element) return resolve();
      questions.set(asked.id, element);
      output.append(element);
      element.scrollIntoView({ block: "nearest" });
      announce(`${name} asks you a question.`);
    });

  function onNotification({ method: kind, params: news }) {
    if (kind === "notifications/cancelled") questions.get(news?.requestId)?.remove();
    if (kind !== "notifications/progress") return;
    const share = news?.total ? `${news.progress} of ${news.total}` : "";
    setText(progress, revealed(phrases(share, textOf(news?.message)) || "Working…"));
  }

  running.add(controller);
  fill(output, h("div", { class: "top" }, badge("running", "accent"), cancel), progress);
  try {
    const tracked = `{${params},"_meta":{"progressToken":1}}`;
    const handlers = { signal: controller.signal, onQuestion, onNotification };
    const reply = await request(agent, method, tracked, handlers);
    const took = h("small", {}, duration(performance.now() - started));
    fill(
      output,
      h("p", { class: "top" }, outcomeBadge(outcomeOf(reply)), took),
      replyContent(reply),
    );
  } catch (error) {
    fill(output, failure(error));
  }
  running.delete(controller);
  announce(`${name} has ended. Its result is where you called it.`);
}
