// Every page: its name in the address, its place in the side bar, and who sees it.
// The gateway checks each request itself. This list only keeps people from pages that would fail.

import { account } from "./account.js";
import { addServer } from "./add-server.js";
import { agents } from "./agents.js";
import { approvals } from "./approvals.js";
import { audit, ownCalls } from "./audit.js";
import { calls } from "./calls.js";
import { connect } from "./connect.js";
import { keys } from "./keys.js";
import { nodes } from "./nodes.js";
import { people } from "./people.js";
import { pins } from "./pins.js";
import { prompts } from "./prompts.js";
import { resources } from "./resources.js";
import { rules } from "./rules.js";
import { secrets } from "./secrets.js";
import { server } from "./server.js";
import { servers } from "./servers.js";
import { sessions } from "./sessions.js";
import { tools } from "./tools.js";

/**
 * @typedef {object} Page What `open(parameters, me)` gives.
 * @property {unknown} element The page's content, with an `h1`.
 * @property {() => Promise<void>} [refresh] Reads the gateway. It runs at once, and then repeatedly.
 * @property {number} [intervalMs] The pause between refreshes.
 * @property {() => void} [lost] Takes back what the page claims about now, when a read fails.
 */

const [admin, approver, auditor, viewer] = ["admin", "approver", "auditor", "viewer"].map(
  (role) => (me) => me.roles.includes(role),
);
const person = (me) => Boolean(me.user);
const anyone = () => true;

const group = (title, pages) => pages.map((page) => ({ group: title, ...page }));

/** A caller starts on the first page with `isHome` that is for them. */
export const PAGES = [
  ...group("Watch", [
    { name: "servers", title: "Servers", isFor: viewer, open: servers, isHome: true },
    { name: "calls", title: "Calls", isFor: viewer, open: calls },
    { name: "approvals", title: "Approvals", isFor: approver, open: approvals, isHome: true },
    { name: "pins", title: "Pins", isFor: viewer, open: pins },
    { name: "audit", title: "Audit", isFor: auditor, open: audit },
  ]),
  ...group("Explore", [
    { name: "tools", title: "Tools", isFor: viewer, open: tools },
    { name: "resources", title: "Resources", isFor: viewer, open: resources },
    { name: "prompts", title: "Prompts", isFor: viewer, open: prompts },
    { name: "rules", title: "Rules", isFor: viewer, open: rules },
  ]),
  ...group("Manage", [
    { name: "agents", title: "Agents", isFor: viewer, open: agents },
    { name: "keys", title: "Keys", isFor: viewer, open: keys },
    { name: "sessions", title: "Sessions", isFor: viewer, open: sessions },
    { name: "people", title: "People", isFor: viewer, open: people },
    { name: "secrets", title: "Secrets", isFor: admin, open: secrets },
    { name: "nodes", title: "Nodes", isFor: viewer, open: nodes },
  ]),
  ...group("You", [
    { name: "account", title: "My account", isFor: person, open: account, isHome: true },
    { name: "my-calls", title: "My calls", isFor: person, open: ownCalls },
    { name: "connect", title: "Connect", isFor: anyone, open: connect, isHome: true },
  ]),
  { name: "server", title: "Server", parent: "servers", isFor: viewer, open: server },
  { name: "add-server", title: "Add a server", parent: "servers", isFor: admin, open: addServer },
];
