// Where an agent's servers are kept: in the config file, or with an agent that the API made.
// Both kinds are read and written as `{name, entry, revision?}`.

import { get, path, post, put, Refused, remove, sendText } from "./api.js";

function entries(agent, base) {
  const one = (name) => `${base}/${encodeURIComponent(name)}`;
  return {
    agent,
    one,
    remove: (name) => remove(one(name)),
    /** Switches the server, or some of its tools, on or off. */
    toggle: (name, switches) => sendText("PATCH", one(name), { body: JSON.stringify(switches) }),
  };
}

function inFile(agent, config) {
  const base = path`v1/config/agents/${agent}/mcp-servers`;
  const { one, ...common } = entries(agent, base);
  return {
    ...common,
    /** Whether `${NAME}` in an entry stands for a secret. */
    hasSecrets: true,
    isEditable: config.editable,
    notice: config.editable
      ? config.notice
      : `The config cannot be changed from here: ${config.reason}`,
    /** Starts an entry without saving it. The API cannot do that for an agent in the store. */
    probe: (name, entry) => post(path`v1/config/agents/${agent}/probe`, { name, entry }),
    read: (name) => get(one(name)),
    add: (name, entry) => post(base, { name, entry }),
    replace: (name, entry, revision) => put(one(name), { entry, revision }),
  };
}

function inStore(agent) {
  const base = path`v1/agents/${agent}/mcp-servers`;
  const { one, ...common } = entries(agent, base);
  return {
    ...common,
    isEditable: true,
    async read(name) {
      const { name: _, ...entry } = await get(one(name));
      return { name, entry };
    },
    add: (name, entry) => post(base, { ...entry, name }),
    replace: (name, entry) => put(one(name), entry),
  };
}

export async function entriesOf(agent) {
  const [{ read_only }, config] = await Promise.all([
    get(path`v1/agents/${agent}`),
    get("v1/config"),
  ]);
  return read_only ? inFile(agent, config) : inStore(agent);
}

/** A server's entry, with the `home` that keeps it. That of a borrowed server is `default`'s. */
export async function findEntry(agent, name) {
  const home = await entriesOf(agent);
  try {
    return { home, ...(await home.read(name)) };
  } catch (error) {
    const isBorrowed = error instanceof Refused && error.status === 404 && agent !== "default";
    if (isBorrowed) return findEntry("default", name);
    throw error;
  }
}
