// The server that the scenarios of the conformance suite describe, on the official SDK.
// Usage: main.ts legacy | modern. It serves that era alone, over Streamable HTTP.
import { randomUUID } from "node:crypto";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import {
  localhostHostValidation,
  localhostOriginValidation,
  NodeStreamableHTTPServerTransport,
  toNodeHandler,
} from "@modelcontextprotocol/node";
import { createMcpHandler, type McpHttpHandler } from "@modelcontextprotocol/server";
import { buildServer } from "./server.ts";
import { answerTaskRequest, type Request } from "./tasks.ts";

function modern(): RequestListener {
  const handler: McpHttpHandler = createMcpHandler(() => buildServer("modern", handler.notify), {
    legacy: "reject",
  });
  const sdk = toNodeHandler(handler);
  return async (request, response) => {
    const body = (await json(request).catch(() => undefined)) as
      | (Request & { id: unknown })
      | undefined;
    const reply = body && answerTaskRequest(body);
    if (!reply) return sdk(request, response, body);
    response.writeHead("error" in reply ? 400 : 200, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id: body.id, ...reply }));
  };
}

function legacy(): RequestListener {
  const sessions = new Map<string, NodeStreamableHTTPServerTransport>();
  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (typeof id === "string") {
      const transport = sessions.get(id);
      if (transport) await transport.handleRequest(request, response);
      else response.writeHead(404).end();
      return;
    }
    const transport: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (opened) => void sessions.set(opened, transport),
      onsessionclosed: (closed) => void sessions.delete(closed),
    });
    await buildServer("legacy").connect(transport);
    await transport.handleRequest(request, response);
  };
}

const serve = process.argv[2] === "modern" ? modern() : legacy();
const guards = [localhostHostValidation(), localhostOriginValidation()];
const http = createServer((request, response) => {
  if (guards.every((admits) => admits(request, response))) serve(request, response);
});
http.listen(0, "127.0.0.1", () => {
  console.error(`listening on http://127.0.0.1:${(http.address() as AddressInfo).port}`);
});
