// The Sessions page: the conversations that were opened through the API.

import { getAll, path, post, remove } from "./api.js";
import { action, field, fields, input, mono } from "./controls.js";
import { ask, destructive } from "./dialog.js";
import { listPage } from "./list-page.js";
import { agentChoice, lifetimeMenu, showToken } from "./new-token.js";
import { date, revealed } from "./text.js";

async function newSession() {
  const [agent, user, lifetime] = [await agentChoice(), input(), lifetimeMenu()];
  async function run() {
    const { token, mcp_url } = await post("v1/sessions", {
      agent: agent.value,
      user: user.value.trim() || undefined,
      expires_in: Number(lifetime.value) || undefined,
    });
    showToken("The session is open", token, mcp_url);
  }
  ask(
    { title: "Open a session", verb: "Open it", run },
    fields(field("Agent", agent), field("Person", user)),
    field("Expires", lifetime),
  );
}

const end = ({ id }) =>
  destructive("End", id, "Its token stops working at once.", async () => {
    await remove(path`v1/sessions/${id}`);
    return "The session has ended.";
  });

const COLUMNS = [
  { title: "Session", kind: "main", cell: (session) => mono(session.id) },
  { title: "Agent", cell: (session) => session.agent },
  { title: "Person", cell: (session) => revealed(session.user) },
  { title: "Opened", cell: (session) => date(session.created_at) },
  { title: "Expires", cell: (session) => date(session.expires_at) || "Never" },
];

export function sessions(parameters, me) {
  const isAdmin = me.roles.includes("admin");
  const list = {
    page: "sessions",
    title: "Sessions",
    nouns: ["session"],
    about: "A session is one conversation of an agent, with a token of its own.",
    columns: isAdmin ? [...COLUMNS, { title: "Actions", kind: "actions", cell: end }] : COLUMNS,
    key: (session) => session.id,
    load: () => getAll("v1/sessions", "sessions"),
    texts: (session) => [session.id, session.agent, session.user],
    tool: isAdmin && action("Open a session", { class: "primary" }, newSession),
  };
  return listPage(list, parameters);
}
