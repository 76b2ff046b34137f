// Requests to the gateway. The admin token is kept for this tab alone, and sent only in a header.

const TOKEN = "mcpool-token";

/** Thrown when the gateway rejects the token. */
export class SignedOut extends Error {}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/** A template tag that makes each value one segment of a path. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

async function send(method, url, body, headers) {
  const response = await fetch(url, {
    method,
    body,
    cache: "no-store",
    headers: {
      authorization: `Bearer ${token.get()}`,
      "content-type": "application/json",
      ...headers,
    },
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? error ?? `The gateway answered HTTP ${response.status}.`;
  throw response.status === 401 ? new SignedOut(message) : new Error(message);
}

export const getText = async (url) => (await send("GET", url)).text();
export const get = async (url) => JSON.parse(await getText(url));
export const post = async (url, body = {}) =>
  (await send("POST", url, JSON.stringify(body))).json();

/** Exchanges a single-use sign-in code for the admin token, and keeps the token. */
export async function redeem(code) {
  const response = await send("POST", "dashboard/sign-in", null, {
    authorization: `Bearer ${code}`,
  });
  token.set((await response.json()).token);
}

/**
 * Calls a tool as any client would, so every rule applies. `args` is JSON text, and so is the
 * returned reply.
 */
export async function callTool(agent, name, args) {
  const url = path`v1/agents/${agent}/mcp`;
  const headers = { accept: "application/json, text/event-stream" };
  const rpc = (members) => send("POST", url, `{"jsonrpc":"2.0",${members}}`, headers);
  const initParams = JSON.stringify({
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "mcpool-dashboard", version: "1" },
  });
  const opened = await rpc(`"id":0,"method":"initialize","params":${initParams}`);
  await opened.text();
  headers["mcp-session-id"] = opened.headers.get("mcp-session-id");
  try {
    await rpc('"method":"notifications/initialized"');
    const params = `{"name":${JSON.stringify(name)},"arguments":${args}}`;
    const response = await rpc(`"id":1,"method":"tools/call","params":${params}`);
    const body = await response.text();
    if (!response.headers.get("content-type").includes("event-stream")) return body;
    const reply = body.split("\n").findLast((line) => line.startsWith("data:"));
    if (!reply) throw new Error("The gateway closed the stream. The call may have run.");
    return reply.slice("data:".length);
  } finally {
    await send("DELETE", url, null, headers).catch(() => {});
  }
}
