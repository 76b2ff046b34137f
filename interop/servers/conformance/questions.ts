// The tools that ask their questions in the modern way, with `input_required`.
import { randomBytes } from "node:crypto";
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  createRequestStateCodec,
  type InputRequest,
  type InputRequests,
  inputRequired,
  inputResponse,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { type Outcome, says, type Tool, text } from "./content.ts";

/** Signs and verifies `requestState`, which holds the round that a call is in. */
export const rounds = createRequestStateCodec<number>({ key: randomBytes(32) });

export function form(message: string, field: string, type: "string" | "boolean"): InputRequest {
  const properties = { [field]: { type } as { type: "string" } | { type: "boolean" } };
  return inputRequired.elicit({
    message,
    requestedSchema: { type: "object", properties, required: [field] },
  });
}

function sampling(prompt: string): InputRequest {
  const messages = [{ role: "user" as const, content: text(prompt) }];
  return inputRequired.createMessage({ messages, maxTokens: 100 });
}

/** The answers as JSON, once every question has one. */
export function answers({ mcpReq }: ServerContext, questions: InputRequests): string | undefined {
  const given = Object.keys(questions).map((key) => inputResponse(mcpReq.inputResponses, key));
  return given.some(({ kind }) => kind === "missing") ? undefined : JSON.stringify(given);
}

function ask(context: ServerContext, inputRequests: InputRequests): Outcome {
  const given = answers(context, inputRequests);
  return given ? says(`Answered: ${given}`) : inputRequired({ inputRequests });
}

function asking(description: string, questions: InputRequests): Tool {
  return { description, run: (context) => ask(context, questions) };
}

/** Asks each set of questions in turn, and keeps the current round in `requestState`. */
function inRounds(description: string, ...sets: InputRequests[]): Tool {
  return {
    description,
    async run(context) {
      const round = context.mcpReq.requestState<number>();
      const given = round === undefined ? undefined : answers(context, sets[round]);
      const next = (round ?? 0) + (given ? 1 : 0);
      if (next === sets.length) return says(`state-ok: ${given}`);
      return inputRequired({ inputRequests: sets[next], requestState: await rounds.mint(next) });
    },
  };
}

function declared({ mcpReq }: ServerContext): ClientCapabilities {
  const envelope: Record<string, unknown> = mcpReq.envelope ?? {};
  return envelope[CLIENT_CAPABILITIES_META_KEY] ?? {};
}

const user_name = form("What is your name?", "name", "string");
const confirm = form("Please confirm", "ok", "boolean");
const greeting = sampling("Generate a greeting");
const client_roots = inputRequired.listRoots();

export const modernTools: Record<string, Tool> = {
  test_input_required_result_elicitation: asking("Asks the user", { user_name }),
  test_streaming_elicitation: asking("Asks the user", { user_name }),
  test_input_required_result_sampling: asking("Asks the client's model", {
    capital_question: sampling("What is the capital of France?"),
  }),
  test_missing_capability: asking("Needs sampling, whether it was declared or not", { greeting }),
  test_input_required_result_list_roots: asking("Asks for roots", { client_roots }),
  test_input_required_result_request_state: inRounds("Keeps state", { confirm }),
  test_input_required_result_tampered_state: inRounds("Keeps signed state", { confirm }),
  test_input_required_result_multiple_inputs: inRounds("Asks three questions at once", {
    user_name,
    greeting,
    client_roots,
  }),
  test_input_required_result_multi_round: inRounds(
    "Asks twice",
    { step1: user_name },
    { step2: form("What is your favorite color?", "color", "string") },
  ),
  test_input_required_result_capabilities: {
    description: "Asks only what the client declared",
    run(context) {
      const can = declared(context);
      return ask(context, {
        ...(can.elicitation && { user_name }),
        ...(can.sampling && { greeting }),
      });
    },
  },
};
