// Follows a plan with the TypeScript SDK 2.x.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { capabilities, elicited, plan, report, requestInit, roots, sampled } from "./plan.ts";

const client = new Client(
  { name: "typescript-2", version: "1" },
  { capabilities, versionNegotiation: { mode: plan.era === "modern" ? "auto" : "legacy" } },
);
client.setRequestHandler("elicitation/create", () => elicited);
client.setRequestHandler("sampling/createMessage", () => sampled);
client.setRequestHandler("roots/list", () => roots);

const [command, ...args] = plan.command;
await client.connect(
  plan.transport === "stdio"
    ? new StdioClientTransport({ command, args, env: plan.env })
    : new StreamableHTTPClientTransport(new URL(plan.url), { requestInit }),
);
const { tools } = await client.listTools();
await report(client.getNegotiatedProtocolVersion(), tools, (params, onprogress) =>
  client.callTool(params, { onprogress }),
);
await client.close();
