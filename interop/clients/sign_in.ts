// Signs in with the TypeScript SDK 1.x, from a gateway's URL alone, and prints its tools' names.
// It prints the URL for a browser first, and reads the code from stdin.

import { text } from "node:stream/consumers";
import {
  type OAuthClientProvider,
  UnauthorizedError,
} from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type {
  OAuthClientInformationMixed,
  OAuthTokens,
} from "@modelcontextprotocol/sdk/shared/auth.js";

const redirectUrl = "http://localhost:1/callback";
let registration: OAuthClientInformationMixed | undefined;
let tokens: OAuthTokens | undefined;
let verifier = "";
const authProvider: OAuthClientProvider = {
  redirectUrl,
  clientMetadata: { client_name: "typescript-1", redirect_uris: [redirectUrl] },
  clientInformation: () => registration,
  saveClientInformation: (given) => {
    registration = given;
  },
  tokens: () => tokens,
  saveTokens: (given) => {
    tokens = given;
  },
  codeVerifier: () => verifier,
  saveCodeVerifier: (given) => {
    verifier = given;
  },
  redirectToAuthorization: (url) => console.log(url.href),
};

const open = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
const client = new Client({ name: "typescript-1", version: "1" });
const first = open();
await client.connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
await first.finishAuth((await text(process.stdin)).trim());
// With an access token that does not work, the SDK must use its refresh token.
if (tokens) tokens.access_token = "stale";
await client.connect(open());
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
await client.close();
