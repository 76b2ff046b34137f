// The Agents page: the agents of the config file, and those that the API made.

import { get, getAll, path, put, remove } from "./api.js";
import { action, badge, button, field, input, mono, scrollingCode, textarea } from "./controls.js";
import { ask, destructive, tell } from "./dialog.js";
import { h } from "./dom.js";
import { listPage } from "./list-page.js";
import { href } from "./router.js";
import { number } from "./text.js";

/** The members of an agent that are not part of its spec. */
const NOT_SPEC = ["id", "mcp_url", "read_only", "created_at", "updated_at", "warnings"];
const SPEC_HINT =
  "servers borrows servers of the config by name. mcp_servers are its own. *** keeps what is saved.";

async function specOf(id) {
  const members = Object.entries(await get(path`v1/agents/${id}`));
  return JSON.stringify(
    Object.fromEntries(members.filter(([key]) => !NOT_SPEC.includes(key))),
    null,
    2,
  );
}

function edit(known, text) {
  const [name, spec] = [input({ value: known, required: true }), textarea({ class: "tall" }, text)];
  async function run() {
    const id = name.value.trim();
    // The operation replaces an agent of the same name, which somebody who makes one does not want.
    if (!known && (await getAll("v1/agents", "agents")).some((agent) => agent.id === id)) {
      throw new Error(`There is already an agent named ${id}.`);
    }
    const { warnings = [] } = await put(path`v1/agents/${id}`, JSON.parse(spec.value));
    return [`Saved ${id}.`, ...warnings].join("\n");
  }
  ask(
    { title: known ? `Edit ${known}` : "Make an agent", verb: "Save", run },
    !known && field("Name", name),
    field("Spec", spec, SPEC_HINT),
  );
}

function rowActions({ id, read_only }, isAdmin) {
  const link = (label, page) =>
    h(
      "a",
      { class: "button", href: href(page, { agent: id }), "aria-label": `${label}: ${id}` },
      label,
    );
  const links = [link("Tools", "tools"), link("Connect", "connect")];
  if (read_only || !isAdmin) {
    const view = async () => void tell(id, scrollingCode(await specOf(id), "Spec"));
    return [links, action("View", { "aria-label": `View ${id}` }, view)];
  }
  return [
    links,
    action("Edit", { "aria-label": `Edit ${id}` }, async () => edit(id, await specOf(id))),
    destructive("Delete", id, "Its servers, sessions and keys are deleted with it.", async () => {
      await remove(path`v1/agents/${id}`);
      return `Deleted ${id}.`;
    }),
  ];
}

async function load() {
  const [all, status] = await Promise.all([getAll("v1/agents", "agents"), get("v1/status")]);
  const rows = Map.groupBy(status.servers, (row) => row.agent);
  const serversOf = (id) => rows.has(id) && new Set(rows.get(id).map((row) => row.name)).size;
  return all.map((agent) => ({ ...agent, servers: serversOf(agent.id) }));
}

export function agents(parameters, me) {
  const isAdmin = me.roles.includes("admin");
  const template = JSON.stringify({ servers: [], mcp_servers: {}, policies: [] }, null, 2);
  const list = {
    page: "agents",
    title: "Agents",
    nouns: ["agent"],
    about: "An agent is a named set of servers, secrets and rules.",
    columns: [
      {
        title: "Agent",
        kind: "main",
        cell: (it) => [h("b", {}, it.id), h("small", {}, mono(it.mcp_url))],
      },
      { title: "Kept in", cell: (it) => badge(it.read_only ? "the config file" : "the store") },
      { title: "Servers", kind: "number", cell: (it) => it.servers && number(it.servers) },
      { title: "Actions", kind: "actions", cell: (it) => rowActions(it, isAdmin) },
    ],
    key: (agent) => agent.id,
    load,
    texts: (agent) => [agent.id],
    tool: isAdmin && button("Make an agent", { class: "primary" }, () => edit(undefined, template)),
  };
  return listPage(list, parameters);
}
