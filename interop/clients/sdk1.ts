// Follows a plan with the TypeScript SDK 1.x.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { capabilities, elicited, plan, report, requestInit, roots, sampled } from "./plan.ts";

function open(): Transport {
  const [command, ...args] = plan.command;
  switch (plan.transport) {
    case "http":
      return new StreamableHTTPClientTransport(new URL(plan.url), { requestInit });
    case "sse":
      return new SSEClientTransport(new URL(plan.url));
    case "stdio":
      return new StdioClientTransport({ command, args, env: plan.env });
  }
}

const client = new Client({ name: "typescript-1", version: "1" }, { capabilities });
client.setRequestHandler(ElicitRequestSchema, () => elicited);
client.setRequestHandler(CreateMessageRequestSchema, () => sampled);
client.setRequestHandler(ListRootsRequestSchema, () => roots);

// This SDK gives the negotiated version only to its transport.
const transport = open();
const tellTransport = transport.setProtocolVersion?.bind(transport);
let version: string | undefined;
transport.setProtocolVersion = (negotiated) => {
  version = negotiated;
  tellTransport?.(negotiated);
};

await client.connect(transport);
const { tools } = await client.listTools();
await report(version, tools, (params, onprogress) =>
  client.callTool(params, undefined, { onprogress }),
);
await client.close();
