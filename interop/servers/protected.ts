// An MCP server on the official SDK, behind oidc-provider. Both listen on loopback.
// Refresh tokens work once, and using one twice revokes the whole login.
// POST /expire ends the access tokens; GET /grants counts the token requests.
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import Provider, { type KoaContextWithOIDC } from "oidc-provider";

async function listen(server: Server): Promise<string> {
  await new Promise<void>((ready) => server.listen(0, "127.0.0.1", ready));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const [issuing, serving] = [createServer(), createServer()];
const [issuer, origin] = [await listen(issuing), await listen(serving)];
const resource = `${origin}/mcp`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "robot",
      client_secret: "a secret+with:odd%signs",
      grant_types: ["client_credentials"],
      response_types: [],
    },
  ],
  scopes: ["openid", "offline_access", "tools"],
  rotateRefreshToken: true,
  features: {
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_context, audience) => ({ scope: "tools", audience }),
    },
  },
});
const grants: Record<string, number> = {};
const count = (name: string): void => {
  grants[name] = (grants[name] ?? 0) + 1;
};
provider.on("grant.success", (context: KoaContextWithOIDC) =>
  count(String(context.oidc.params?.grant_type)),
);
provider.on("grant.error", (_context: KoaContextWithOIDC, error: Error) => count(error.message));
provider.on("grant.revoked", () => count("revoked"));
issuing.on("request", provider.callback());

const seen = new Set<string>();
const expired = new Set<string>();

async function accountOf(token: string): Promise<string | undefined> {
  const person = await provider.AccessToken.find(token);
  const found = person ?? (await provider.ClientCredentials.find(token));
  if (found?.aud !== resource || !found.scopes.has("tools") || expired.has(token)) return undefined;
  seen.add(token);
  return person?.accountId ?? found.clientId;
}

function toolsOf(account: string): McpServer {
  const server = new McpServer({ name: "protected", version: "1" });
  server.registerTool("whoami", {}, () => ({ content: [{ type: "text", text: account }] }));
  return server;
}

serving.on("request", async (request, response) => {
  const json = (value: unknown): void => {
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
  };
  if (request.url === "/metadata") {
    return json({ resource, authorization_servers: [issuer], scopes_supported: ["tools"] });
  }
  if (request.url === "/grants") return json(grants);
  if (request.url === "/expire") {
    for (const token of seen) expired.add(token);
    return json({});
  }
  const account = await accountOf(request.headers.authorization?.replace("Bearer ", "") ?? "");
  if (account === undefined) {
    const challenge = `Bearer resource_metadata="${origin}/metadata"`;
    response.writeHead(401, { "www-authenticate": challenge }).end();
    return;
  }
  await toNodeHandler(createMcpHandler(() => toolsOf(account)))(request, response);
});
console.error(`listening on ${origin}`);
