// An organisation's OpenID provider, on oidc-provider, and an MCP server that trusts it.
// It registers no clients: the gateway is its one client. Both listen on loopback.
// POST /people/NAME sets a person's claims, or with `null` removes the person.

import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import Provider, { errors } from "oidc-provider";

async function listen(server: Server): Promise<string> {
  await new Promise<void>((ready) => server.listen(0, "127.0.0.1", ready));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const [issuing, serving] = [createServer(), createServer()];
const [issuer, origin] = [await listen(issuing), await listen(serving)];
const people = new Map<string, object | null>();

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "gateway",
      client_secret: "a secret+with:odd%signs",
      redirect_uris: ["http://127.0.0.1/oauth/signed-in"],
      // Only a native client may come back to any port, and the tests' gateways take free ones.
      application_type: "native",
      grant_types: ["authorization_code", "refresh_token", EXCHANGE],
    },
  ],
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups", "agent"] },
  findAccount: (_context, sub) =>
    people.get(sub) === null
      ? undefined
      : { accountId: sub, claims: () => ({ sub, ...people.get(sub) }) },
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  rotateRefreshToken: true,
  // Cookies do not tell ports apart, and another provider may run beside this one.
  cookies: {
    names: { session: "org_session", interaction: "org_interaction", resume: "org_resume" },
  },
});

/** The person behind each exchanged token. */
const exchanged = new Map<string, string>();
provider.registerGrantType(
  EXCHANGE,
  async (context) => {
    const { subject_token: subject, audience } = context.oidc.params ?? {};
    const found = await provider.AccessToken.find(String(subject));
    if (!found || audience !== "wiki") throw new errors.InvalidGrant("no such token or audience");
    const token = crypto.randomUUID();
    exchanged.set(token, found.accountId);
    context.body = { access_token: token, token_type: "Bearer", expires_in: 300 };
  },
  ["subject_token", "subject_token_type", "requested_token_type", "audience"],
);
issuing.on("request", provider.callback());

function toolsOf(account: string): McpServer {
  const server = new McpServer({ name: "wiki", version: "1" });
  server.registerTool("whoami", {}, () => ({ content: [{ type: "text", text: account }] }));
  return server;
}

serving.on("request", async (request, response) => {
  const [, route, name] = (request.url ?? "").split("/");
  if (route === "issuer") return void response.end(issuer);
  if (route === "people") {
    people.set(name, (await json(request)) as object | null);
    return void response.end();
  }
  const account = exchanged.get(request.headers.authorization?.replace("Bearer ", "") ?? "");
  if (account === undefined) return void response.writeHead(401).end();
  await toNodeHandler(createMcpHandler(() => toolsOf(account)))(request, response);
});
console.error(`listening on ${origin}`);
