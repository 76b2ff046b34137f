// What the dialogs that make a key and a session share.

import { getAll } from "./api.js";
import { copyable, note, select } from "./controls.js";
import { tell } from "./dialog.js";
import { snippets } from "./snippets.js";

const [HOUR, DAY] = [3600, 86_400];
const LIFETIMES = [
  [HOUR, "In an hour"],
  [DAY, "In a day"],
  [30 * DAY, "In 30 days"],
  [365 * DAY, "In a year"],
];

/** A menu of lifetimes, in seconds. */
export const lifetimeMenu = () =>
  select({}, [["", "Never"], ...LIFETIMES.map(([seconds, label]) => [String(seconds), label])]);

export async function agentChoice() {
  const names = (await getAll("v1/agents", "agents")).map(({ id }) => id);
  return select({}, names, "default");
}

/** Shows a new token. With a `url`, it also shows how to connect an editor with the token. */
export function showToken(title, token, url) {
  const snippet = url && snippets();
  snippet?.show({ url, token });
  tell(
    title,
    note("warn", "Copy the token now. It is not shown again."),
    copyable(token, "Token"),
    snippet?.menu,
    snippet?.output,
  );
}
