// The My account page: a person's own accounts at servers, and their quotas.

import { get, path, remove } from "./api.js";
import { badge, heading } from "./controls.js";
import { destructive } from "./dialog.js";
import { h } from "./dom.js";
import { logInButton } from "./login-link.js";
import { quotaTable } from "./quotas.js";
import { table } from "./table.js";
import { revealed } from "./text.js";

function rowAction({ agent, server, connected }) {
  const url = path`v1/me/agents/${agent}/accounts/${server}`;
  if (!connected) return logInButton("Connect", server, url);
  return destructive(
    "Disconnect",
    server,
    "Your calls to it fail until you connect again.",
    async () => {
      await remove(url);
      return `Disconnected ${server}.`;
    },
  );
}

const COLUMNS = [
  { title: "Server", kind: "main", cell: (it) => h("b", {}, it.server) },
  { title: "Agent", cell: (it) => it.agent },
  {
    title: "State",
    cell: (it) => (it.connected ? badge("connected", "good") : badge("not connected")),
  },
  { title: "Actions", kind: "actions", cell: rowAction },
];

export function account(_parameters, me) {
  const accounts = table({
    label: "Accounts",
    columns: COLUMNS,
    key: ({ agent, server }) => JSON.stringify([agent, server]),
    none: h(
      "p",
      { class: "card placeholder", hidden: true },
      "No server needs an account of your own.",
    ),
  });
  const quotas = quotaTable(false);
  return {
    element: [
      heading("My account", `Signed in as ${revealed(me.user)}`),
      h("h2", { class: "part" }, "Accounts at servers"),
      accounts.element,
      quotas.element,
    ],
    async refresh() {
      const [own, used] = await Promise.all([get("v1/me/accounts"), get("v1/me/quotas")]);
      accounts.show(own.accounts);
      quotas.show(used.quotas);
    },
  };
}
