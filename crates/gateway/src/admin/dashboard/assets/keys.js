// The Keys page: API keys, for agents and for roles.

import { getAll, path, post, remove } from "./api.js";
import { action, badge, field, fields, input, mono, select } from "./controls.js";
import { ask, destructive } from "./dialog.js";
import { h } from "./dom.js";
import { listPage } from "./list-page.js";
import { agentChoice, lifetimeMenu, showToken } from "./new-token.js";
import { commaList, date, phrases, revealed } from "./text.js";

async function newKey(base) {
  const [name, user, groups] = [input({ placeholder: "laptop" }), input(), input()];
  const [agent, lifetime] = [await agentChoice(), lifetimeMenu()];
  agent.append(h("option", { value: "" }, "None: the key only has a role"));
  const role = select({}, [["", "None"], "viewer", "auditor", "approver", "admin"]);
  async function run() {
    const key = await post("v1/keys", {
      agent: agent.value || undefined,
      name: name.value.trim() || undefined,
      user: user.value.trim() || undefined,
      role: role.value || undefined,
      groups: commaList(groups.value),
      expires_in: Number(lifetime.value) || undefined,
    });
    const url = key.agent ? `${base}/${path`v1/agents/${key.agent}/mcp`}` : undefined;
    showToken("The key is made", key.token, url);
  }
  ask(
    { title: "Make a key", verb: "Make it", run },
    fields(field("Name", name), field("Agent", agent)),
    fields(
      field("Person", user, "Whose calls these are."),
      field("Groups", groups, "With commas between."),
    ),
    fields(field("Role", role, "What it opens besides MCP."), field("Expires", lifetime)),
  );
}

function stateOf({ revoked_at, expires_at }) {
  if (revoked_at) return "revoked";
  return expires_at && expires_at < Date.now() ? "expired" : "active";
}

const revoke = ({ id, name, state }) =>
  state === "active" &&
  destructive(
    "Revoke",
    revealed(name ?? id),
    "Whatever uses this key is shut out at once. This cannot be undone.",
    async () => {
      await remove(path`v1/keys/${id}`);
      return "The key is revoked.";
    },
  );

const COLUMNS = [
  {
    title: "Key",
    kind: "main",
    cell: (key) => [key.name && h("b", {}, revealed(key.name)), h("small", {}, mono(key.id))],
  },
  { title: "Agent", cell: (key) => key.agent },
  { title: "Person", cell: (key) => revealed(key.user) },
  { title: "Role and groups", cell: (key) => revealed(phrases(key.role, key.groups.join(", "))) },
  { title: "Made", cell: (key) => date(key.created_at) },
  {
    title: "State",
    cell: ({ state, expires_at }) => [
      badge(state, state === "active" ? "good" : ""),
      state === "active" && expires_at && h("small", {}, `until ${date(expires_at)}`),
    ],
  },
];

export function keys(parameters, me) {
  const isAdmin = me.roles.includes("admin");
  const list = {
    page: "keys",
    title: "Keys",
    nouns: ["key"],
    about:
      "A key lets a program use one agent. Once there is a key, every client needs a credential.",
    columns: isAdmin ? [...COLUMNS, { title: "Actions", kind: "actions", cell: revoke }] : COLUMNS,
    key: (key) => key.id,
    load: async () =>
      (await getAll("v1/keys", "keys")).map((key) => ({ ...key, state: stateOf(key) })),
    texts: (key) => [key.id, key.name, key.agent, key.user, key.role, key.groups, key.state],
    tool: isAdmin && action("Make a key", { class: "primary" }, () => newKey(me.url)),
  };
  return listPage(list, parameters);
}
