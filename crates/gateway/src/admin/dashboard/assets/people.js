// The People page: who has signed in, who is suspended, and what each has used of their quotas.

import { getAll, path, put, remove } from "./api.js";
import { badge, button, field, input } from "./controls.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { listPage } from "./list-page.js";
import { quotaTable } from "./quotas.js";
import { href } from "./router.js";
import { date, matcher, phrases, revealed } from "./text.js";

function suspend(known) {
  const [name, reason] = [input({ value: known, required: true }), input()];
  async function run() {
    const user = known ?? name.value.trim();
    await put(path`v1/users/${user}/suspension`, { reason: reason.value.trim() || undefined });
    return `Suspended ${user}.`;
  }
  const title = known ? `Suspend ${revealed(known)}?` : "Suspend a person";
  ask(
    { title, verb: "Suspend", isDestructive: true, run },
    h(
      "p",
      {},
      "Their sign-ins, keys and sessions stop working on every node, until you resume them.",
    ),
    !known && field("Person", name),
    field("Reason", reason),
  );
}

function resume(name) {
  async function run() {
    await remove(path`v1/users/${name}/suspension`);
    return `Resumed ${name}.`;
  }
  ask(
    { title: `Resume ${revealed(name)}?`, verb: "Resume", run },
    h("p", {}, "They are let in again."),
  );
}

function stateCell({ suspended_at, suspended_by, reason }) {
  if (!suspended_at) return badge("active", "good");
  const detail = phrases(date(suspended_at), suspended_by && `by ${suspended_by}`, reason);
  return [badge("suspended", "bad"), h("small", {}, revealed(detail))];
}

function rowActions({ name, suspended_at }, roles) {
  const labelled = (verb) => ({ "aria-label": `${verb} ${revealed(name)}` });
  return [
    roles.includes("auditor") &&
      h(
        "a",
        { class: "button", href: href("audit", { user: name }), ...labelled("Calls of") },
        "Calls",
      ),
    roles.includes("admin") &&
      (suspended_at
        ? button("Resume", labelled("Resume"), () => resume(name))
        : button("Suspend", { class: "bad", ...labelled("Suspend") }, () => suspend(name))),
  ];
}

export function people(parameters, { roles }) {
  const isAdmin = roles.includes("admin");
  const quotas = quotaTable(isAdmin);
  let used = [];
  function showQuotas(search) {
    const matches = matcher(search);
    quotas.show(used.filter((quota) => matches(quota.owner, quota.rule)));
  }
  const list = {
    page: "people",
    title: "People",
    nouns: ["person", "people"],
    about:
      "People appear here once they sign in through your organisation, or have a key or a session.",
    columns: [
      { title: "Person", kind: "main", cell: (user) => h("b", {}, revealed(user.name)) },
      { title: "Last sign-in", cell: (user) => date(user.signed_in_at) },
      { title: "State", cell: stateCell },
      { title: "Actions", kind: "actions", cell: (user) => rowActions(user, roles) },
    ],
    key: (user) => user.name,
    async load() {
      const [users, all] = await Promise.all([
        getAll("v1/users", "users"),
        getAll("v1/quotas", "quotas"),
      ]);
      used = all;
      return users;
    },
    texts: (user) => [user.name, user.suspended_at ? "suspended" : "active"],
    onShow: showQuotas,
    tool: isAdmin && button("Suspend a person", {}, () => suspend()),
  };
  const page = listPage(list, parameters);
  return { ...page, element: [page.element, quotas.element] };
}
