// Requests to the admin API.

import { freshToken, renew, SignedOut } from "./credential.js";
import { queryOf } from "./router.js";

/** Longer than a node waits for another, which a read of the status may have to do. */
const READ_TIMEOUT_MS = 15_000;
/** For what may have to wait until a server has started. */
export const SLOW = { timeout: 120_000 };
/** The most items that the API gives at once. */
export const MAX_PAGE = 1000;

/** Thrown when no answer comes. The request may or may not have arrived. */
export class NoAnswer extends Error {}

/** Thrown when the gateway answers with an error. */
export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** A template tag that makes each value one segment of a path. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export function withQuery(url, parameters) {
  const query = String(queryOf(parameters));
  return query ? `${url}?${query}` : url;
}

function noAnswer(method) {
  const doubt =
    method === "GET" ? "" : " It may have done what you asked: look before you repeat it.";
  return new NoAnswer(`The gateway did not answer.${doubt}`);
}

async function errorOf(method, response) {
  const { error } = await response.json().catch(() => ({}));
  // These statuses, without the gateway's own body, are a proxy's.
  if (!error && [502, 503, 504].includes(response.status)) return noAnswer(method);
  const text = String(error?.message ?? error ?? `The gateway answered HTTP ${response.status}.`);
  const sentence = text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  return response.status === 401 ? new SignedOut(sentence) : new Refused(sentence, response.status);
}

/**
 * Sends a request, and gives its response if that is a success. `options.token` replaces the
 * kept credential, and `options.signal` replaces the time limit.
 */
export async function send(method, url, options = {}) {
  const {
    body,
    headers,
    signal,
    timeout = method === "GET" ? READ_TIMEOUT_MS : SLOW.timeout,
  } = options;
  const attempt = (token) =>
    fetch(url, {
      method,
      body,
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(timeout),
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
    });
  let response;
  try {
    const token = options.token ?? (await freshToken());
    if (!token) throw new SignedOut("");
    response = await attempt(token);
    // A request that was refused with 401 has done nothing, so it is safe to send again.
    if (response.status === 401 && !options.token && (await renew(token))) {
      response = await attempt(await freshToken());
    }
  } catch (error) {
    throw error instanceof SignedOut ? error : noAnswer(method);
  }
  if (!response.ok) throw await errorOf(method, response);
  return response;
}

/** Sends a request, and gives the answer as JSON text. */
export async function sendText(method, url, options) {
  const response = await send(method, url, options);
  return response.text().catch(() => Promise.reject(noAnswer(method)));
}

async function change(method, url, value, options) {
  const text = await sendText(method, url, { body: JSON.stringify(value), ...options });
  return text ? JSON.parse(text) : {};
}

export const getText = (url, options) => sendText("GET", url, options);
export const get = async (url, options) => JSON.parse(await getText(url, options));
export const post = (url, value = {}, options = {}) => change("POST", url, value, options);
export const put = (url, value = {}, options = {}) => change("PUT", url, value, options);
export const remove = (url) => change("DELETE", url);

/** Every item of a list that comes in pages. `key` names the member that holds the items. */
export async function getAll(url, key, parameters = {}) {
  const items = [];
  let cursor;
  do {
    const page = await get(withQuery(url, { ...parameters, limit: MAX_PAGE, cursor }));
    items.push(...page[key]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}
