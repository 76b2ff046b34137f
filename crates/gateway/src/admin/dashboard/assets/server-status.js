// How one row of `/v1/status` is put into words.

import { badge } from "./controls.js";
import { revealed } from "./text.js";

const TONES = {
  connected: "good",
  connecting: "warn",
  suspect: "warn",
  reconnecting: "warn",
  parked: "bad",
  invalid: "bad",
};

/** A server that only waits for a person's own account is not down. */
export const isDown = (row) => Boolean(row.error) && !row.awaits_user;

export const stateBadge = (row) =>
  row.awaits_user && row.state !== "unknown"
    ? badge("per person")
    : badge(row.state, TONES[row.state]);

/** The row, for when the gateway no longer says how things are. */
export const asUnknown = (row) => ({ ...row, state: "unknown" });

/** What tells this copy of a server from its others. */
function whose(row, nodes) {
  const node = nodes.length > 1 && nodes.find(({ id }) => id === row.node);
  const all = [
    row.user && `for ${row.user}`,
    row.project && `in ${row.project}`,
    row.clients?.length && `used by ${row.clients.join(", ")}`,
    node && `on ${new URL(node.address).host}`,
  ];
  return revealed(all.filter(Boolean).join(", "));
}

const byNameAndNode = (a, b) =>
  a.agent.localeCompare(b.agent) || a.name.localeCompare(b.name) || a.node.localeCompare(b.node);

/** Gives each row a unique `id` and its `owner`, since a server has a row for each of its copies. */
export function identified({ servers, nodes }) {
  const seen = new Map();
  // The node that answers comes first, so behind a balancer the order would change each time.
  const ordered = nodes.length > 1 ? servers.toSorted(byNameAndNode) : servers;
  return ordered.map((row) => {
    const key = JSON.stringify([row.agent, row.name, row.user, row.project, row.node]);
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return { ...row, id: key + seen.get(key), owner: whose(row, nodes) };
  });
}
