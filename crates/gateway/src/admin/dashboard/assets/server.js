// One server's page: its copies, its tools, its log and its settings.

import { get, path, post, put, remove, withQuery } from "./api.js";
import {
  action,
  aside,
  button,
  buttons,
  empty,
  field,
  heading,
  input,
  scrollingCode,
  tabs,
  toast,
} from "./controls.js";
import { ask, destructive } from "./dialog.js";
import { fill, h, keyed, patch, setText } from "./dom.js";
import { logInButton } from "./login-link.js";
import { go, href, refreshNow, remember } from "./router.js";
import { serverEditor } from "./server-editor.js";
import { findEntry } from "./server-entries.js";
import { asUnknown, identified, isDown, stateBadge } from "./server-status.js";
import { serverTools } from "./server-tools.js";
import { count, phrases, revealed, timeUntil } from "./text.js";

const summaryOf = (row) =>
  phrases(
    row.transport,
    row.era,
    row.era && count(row.tools, "tool"),
    row.pid && `pid ${row.pid}`,
    row.restarts && count(row.restarts, "restart"),
    row.calls_in_flight && `${row.calls_in_flight} in flight`,
    row.breaker !== "closed" && `breaker ${row.breaker.replace("_", " ")}`,
    row.next_retry_ms && `next try in ${timeUntil(Date.now() + row.next_retry_ms)}`,
  );

const describeFinding = ({ tool, place, excerpt }) =>
  `Suspicious text in ${tool ? `${place} of ${tool}` : place}: ${excerpt}`;

function copyRow() {
  const [top, notes] = [h("p", { class: "top" }), h("div")];
  function update(row) {
    patch(top, stateBadge(row), row.owner && h("b", {}, row.owner), h("small", {}, summaryOf(row)));
    const withheld = row.withheld?.length && `Withheld until accepted: ${row.withheld.join(", ")}`;
    const remarks = [
      !isDown(row) && (row.error ?? (row.last_error && `Earlier: ${row.last_error}`)),
      ...row.warnings,
      ...row.findings.map(describeFinding),
    ];
    patch(
      notes,
      isDown(row) && h("p", { class: "problem" }, revealed(row.error)),
      remarks.map((text) => text && aside(revealed(text))),
      withheld ? aside(h("a", { href: href("pins") }, revealed(withheld))) : null,
    );
  }
  return { element: h("li", {}, h("div", { class: "stack tight" }, top, notes)), update };
}

function serverLog(route, name) {
  const element = scrollingCode("Loading…", `What ${name} wrote to stderr`);
  element.classList.add("card");
  async function refresh() {
    const { text } = await get(`${route}/log`);
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    setText(element, revealed(text.trimEnd()) || "It has written nothing.");
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
  return { element, refresh };
}

function secretButton(route, name) {
  return button("Set its secret", {}, () => {
    const secret = input({ type: "password", required: true, autocomplete: "new-password" });
    async function run() {
      await put(`${route}/login`, { secret: secret.value });
      return `Stored the secret of ${name}.`;
    }
    ask({ title: `The secret of ${name}`, verb: "Store", run }, field("Secret", secret));
  });
}

/** What an admin can do to the server, as things stand. */
function actions({ home, name, entry }, rows, route, onChanged) {
  const isOff = rows.every((row) => row.state === "disabled");
  const login = entry.auth?.type ?? entry.auth;
  const needsLogin = rows.some((row) => row.needs_login && !row.awaits_user && !row.user);
  const isShared = !rows.some((row) => row.awaits_user || row.user);
  const hasLogin = ["oauth", "secret"].includes(login) && isShared && !needsLogin && !isOff;
  const warned = (text, { warnings }) => [text, ...(warnings ?? [])].join("\n");
  return [
    needsLogin && login !== "secret" && logInButton("Log in", name, `${route}/login`),
    login === "secret" && isShared && secretButton(route, name),
    hasLogin &&
      destructive(
        "Log out",
        `of ${name}`,
        "Its calls fail until somebody logs in again.",
        async () => {
          await remove(`${route}/login`);
          return `Logged out of ${name}.`;
        },
      ),
    !isOff &&
      action("Reconnect", {}, async () =>
        warned(`${name} is reconnecting.`, await post(`${route}/reconnect`)),
      ),
    home.isEditable && [
      action(isOff ? "Switch on" : "Switch off", {}, async () => {
        await home.toggle(name, { enabled: isOff });
        onChanged();
        return `Switched ${name} ${isOff ? "on" : "off"}.`;
      }),
      destructive(
        "Remove",
        name,
        `It is removed from the agent ${home.agent}, and from any that borrows it.`,
        async () => {
          await home.remove(name);
          go("servers");
          return `Removed ${name}.`;
        },
      ),
    ],
  ];
}

export function server({ agent = "default", name = "", tab = "Tools" }, me) {
  const isAdmin = me.roles.includes("admin");
  const route = path`v1/agents/${agent}/mcp-servers/${name}`;
  let [rows, saved, isEditing] = [[], undefined, false];
  const [controls, copies] = [buttons(), h("ul", { class: "card rows", "aria-label": "Copies" })];
  const showCopies = keyed(copies, (row) => row.id, copyRow);
  const [tools, log] = [serverTools(agent, name, onChanged), serverLog(route, name)];
  const settings = h("div", { class: "card stack narrow" }, aside("Loading…"));
  const missing = empty(
    "servers",
    "There is no such server",
    h("a", { href: href("servers") }, "See all servers"),
  );

  /** Has the entry read again, and the editor made afresh. */
  function onChanged() {
    [saved, isEditing] = [undefined, false];
    refreshNow();
  }
  function onchange(chosen) {
    tab = chosen;
    remember({ tab });
    refreshNow();
  }
  async function showSettings() {
    // The entry is read now, so that the editor starts from the newest revision.
    const current = await findEntry(agent, name);
    const borrowed = current.home.agent !== agent;
    const editor = serverEditor(current, () => {
      toast(`Saved ${name}.`);
      onChanged();
    });
    fill(
      settings,
      borrowed &&
        aside("This server is borrowed. A change here applies to every agent that uses it."),
      editor,
    );
    isEditing = true;
  }
  const panels = { Tools: tools.element, ...(isAdmin && { Log: log.element, Settings: settings }) };
  if (!Object.hasOwn(panels, tab)) tab = "Tools";
  const content = h(
    "div",
    { class: "stack", hidden: true },
    copies,
    tabs("About the server", panels, onchange, tab),
  );

  return {
    element: [
      heading(revealed(name), `A server of the agent ${revealed(agent)}`, controls),
      content,
      missing,
    ],
    intervalMs: 1000,
    async refresh() {
      const status = await get(withQuery("v1/status", { agent }));
      rows = identified(status).filter((row) => row.name === name);
      [content.hidden, missing.hidden] = [rows.length === 0, rows.length > 0];
      showCopies(rows);
      if (rows.length === 0) return void fill(controls);
      if (isAdmin) {
        saved ??= await findEntry(agent, name);
        // A button that is at work must stay, since it is what refuses a second click.
        if (!controls.querySelector("[aria-busy]"))
          patch(controls, actions(saved, rows, route, onChanged));
      }
      if (tab === "Log") await log.refresh();
      if (tab === "Settings" && !isEditing) await showSettings();
      if (tab !== "Tools") return;
      const version = JSON.stringify(rows.map((row) => [row.state, row.tools]));
      await tools.refresh(version, saved?.home.isEditable ? saved.home : undefined);
    },
    lost: () => showCopies(rows.map(asUnknown)),
  };
}
