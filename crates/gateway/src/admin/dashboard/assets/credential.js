// The credential: a pasted token, or the tokens of a sign-in through the organisation.
// It is kept for this tab alone, and sent only in a header or a request's body.

const [STORED, ATTEMPT] = ["mcpool-credential", "mcpool-sign-in"];
const CLIENT_ID = "dashboard";
const TIMEOUT_MS = 20_000;

/** Thrown when the gateway rejects the credential. */
export class SignedOut extends Error {}

const read = (key) => JSON.parse(sessionStorage.getItem(key));
const write = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

export const token = () => read(STORED)?.token;
export const keepToken = (value) => write(STORED, { token: value });
export const forget = () => sessionStorage.removeItem(STORED);

const base64Url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

const randomText = () => base64Url(crypto.getRandomValues(new Uint8Array(32)));

const postForm = (url, fields) =>
  fetch(url, {
    method: "POST",
    body: new URLSearchParams({ client_id: CLIENT_ID, ...fields }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });

/** Asks the token endpoint for tokens, and keeps them. */
async function obtain(fields) {
  const response = await postForm("oauth/token", fields);
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) {
    const message = answer.error_description ?? `The gateway answered HTTP ${response.status}.`;
    // A gateway that is busy or failing has not ended the sign-in.
    throw [400, 401, 403].includes(response.status) ? new SignedOut(message) : new Error(message);
  }
  write(STORED, {
    token: answer.access_token,
    refreshToken: answer.refresh_token,
    // Early, since each expired token that is sent is a refusal in the audit trail.
    renewAt: Date.now() + answer.expires_in * 800,
  });
}

let renewal;

/**
 * Replaces the access token `stale`, and tells whether there is now another. Callers share one
 * request, because a refresh token that is used twice ends the sign-in.
 */
export async function renew(stale) {
  const held = read(STORED);
  if (!held?.refreshToken) return false;
  if (held.token !== stale) return true;
  renewal ??= obtain({ grant_type: "refresh_token", refresh_token: held.refreshToken }).finally(
    () => {
      renewal = undefined;
    },
  );
  await renewal;
  return true;
}

/** The token to send, renewed first if it is about to expire. */
export async function freshToken() {
  const held = read(STORED);
  if (held?.renewAt < Date.now()) await renew(held.token);
  return token();
}

/** The gateway's public URL, if people sign in to it through their organisation. */
export async function signInIssuer() {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(".well-known/oauth-authorization-server", { signal });
  return response.ok ? (await response.json()).issuer : undefined;
}

/** Leaves for the organisation's provider, by the authorization code flow with PKCE. */
export async function beginSignIn(issuer) {
  // The provider sends people back to the public URL, which cannot read this origin's storage.
  if (new URL(issuer).origin !== location.origin) {
    return location.assign(`${issuer}/${location.hash}`);
  }
  const attempt = { state: randomText(), verifier: randomText(), issuer, hash: location.hash };
  write(ATTEMPT, attempt);
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const query = new URLSearchParams({
    response_type: "code",
    client_id: CLIENT_ID,
    redirect_uri: `${issuer}/`,
    resource: `${issuer}/v1`,
    state: attempt.state,
    code_challenge: base64Url(digest),
    code_challenge_method: "S256",
  });
  location.assign(`oauth/authorize?${query}`);
}

/** Ends a sign-in, if the address holds the provider's answer, on the page where it began. */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const attempt = read(ATTEMPT);
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  if (attempt?.state !== answer.get("state")) {
    throw new SignedOut("This sign-in did not begin in this tab. Sign in again.");
  }
  if (answer.has("error")) {
    throw new SignedOut(answer.get("error_description") ?? answer.get("error"));
  }
  await obtain({
    grant_type: "authorization_code",
    code: answer.get("code"),
    code_verifier: attempt.verifier,
    redirect_uri: `${attempt.issuer}/`,
  });
}

/** Forgets the credential, and has the gateway end a sign-in through the organisation. */
export async function signOut() {
  const refreshToken = read(STORED)?.refreshToken;
  forget();
  if (refreshToken) await postForm("oauth/revoke", { token: refreshToken }).catch(() => {});
}
