// A small MCP client. It uses an agent's endpoint as any client would, so every rule applies.
// Messages stay JSON text, so that numbers and the order of keys are shown as they were sent.

import { NoAnswer, path, Refused, send, sendText } from "./api.js";
import { SignedOut } from "./credential.js";
import { member } from "./json.js";

const PROTOCOL = "2025-11-25";
const CAPABILITIES = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };

/** Thrown when a request was sent, and its reply did not come. */
export class OutcomeUnknown extends Error {}

/** The JSON text of each message of a response, as it arrives. */
async function* messagesOf(response) {
  if (!response.headers.get("content-type")?.includes("event-stream")) {
    yield await response.text();
    return;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [partial, data] = ["", []];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) data.push(line.slice("data:".length));
      if (line.trim()) continue;
      const text = data.join("\n").trim();
      data = [];
      if (text) yield text;
    }
  }
}

/** One legacy MCP session, for one request. */
class Session {
  #headers = { accept: "application/json, text/event-stream" };

  constructor(agent) {
    this.url = path`v1/agents/${agent}/mcp`;
  }

  #post(members, signal) {
    const body = `{"jsonrpc":"2.0",${members}}`;
    return send("POST", this.url, { body, headers: this.#headers, signal });
  }

  async open() {
    const clientInfo = { name: "mcpool-dashboard", version: "1" };
    const params = JSON.stringify({
      protocolVersion: PROTOCOL,
      capabilities: CAPABILITIES,
      clientInfo,
    });
    try {
      const opened = await this.#post(`"id":0,"method":"initialize","params":${params}`);
      await opened.text();
      this.#headers["mcp-session-id"] = opened.headers.get("mcp-session-id");
      this.#headers["mcp-protocol-version"] = PROTOCOL;
      await this.#post('"method":"notifications/initialized"');
    } catch (error) {
      throw error instanceof NoAnswer
        ? new NoAnswer("The gateway did not answer. Nothing was sent to the server.")
        : error;
    }
  }

  /** Sends a request, and gives the text of its reply. */
  async request(method, params, { signal, onQuestion, onNotification }) {
    const cancel = `"method":"notifications/cancelled","params":{"requestId":1}`;
    try {
      const response = await this.#post(`"id":1,"method":"${method}","params":${params}`, signal);
      for await (const text of messagesOf(response)) {
        const message = JSON.parse(text);
        if (!message.method) return text;
        if (!("id" in message)) onNotification(message);
        else this.#answer(member(text, "id"), message, onQuestion);
      }
    } catch (error) {
      const isRefusal = error instanceof Refused && error.status < 500;
      if (isRefusal || error instanceof SignedOut) throw error;
    }
    if (signal.aborted) await this.#post(cancel).catch(() => {});
    const cause = signal.aborted ? "You cancelled" : "The connection to the gateway was lost";
    throw new OutcomeUnknown(`${cause} before the reply came.`);
  }

  /** Answers a server's request. If the answer is lost, the call's own reply says so. */
  async #answer(id, request, onQuestion) {
    const result = request.method === "ping" ? "{}" : await onQuestion(request);
    const refusal = '"error":{"code":-1,"message":"The user declined."}';
    await this.#post(`"id":${id},${result ? `"result":${result}` : refusal}`).catch(() => {});
  }

  close() {
    if (!this.#headers["mcp-session-id"]) return;
    sendText("DELETE", this.url, { headers: this.#headers }).catch(() => {});
  }
}

/**
 * Sends one request in a session of its own. `handlers` has a `signal`, `onNotification`, and
 * `onQuestion`, which gives the JSON text of a result, or nothing to decline.
 */
export async function request(agent, method, params, handlers) {
  const session = new Session(agent);
  try {
    await session.open();
    return await session.request(method, params, handlers);
  } finally {
    session.close();
  }
}
