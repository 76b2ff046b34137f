// The Secrets page. A value can be set, and never read back.

import { get, path, put, remove } from "./api.js";
import { button, empty, field, heading, input, mono } from "./controls.js";
import { ask, destructive } from "./dialog.js";
import { table } from "./table.js";

const withWarnings = (text, { warnings }) => [text, ...warnings].join("\n");

function setSecret(known) {
  const name = input({ value: known, required: true, placeholder: "GITHUB_TOKEN" });
  const value = input({ type: "password", required: true, autocomplete: "new-password" });
  async function run() {
    const chosen = name.value.trim();
    const stored = await put(path`v1/config/secrets/${chosen}`, { value: value.value });
    return withWarnings(`Stored ${chosen}.`, stored);
  }
  const title = known ? `Replace ${known}` : "Set a secret";
  ask({ title, verb: "Store", run }, !known && field("Name", name), field("Value", value));
}

const rowActions = (name) => [
  button("Replace", { "aria-label": `Replace ${name}` }, () => setSecret(name)),
  destructive("Remove", name, "A server that needs it stops working.", async () =>
    withWarnings(`Removed ${name}.`, await remove(path`v1/config/secrets/${name}`)),
  ),
];

export function secrets() {
  const list = table({
    label: "Secrets",
    key: String,
    columns: [
      { title: "Name", kind: "main", cell: mono },
      { title: "Actions", kind: "actions", cell: rowActions },
    ],
    none: empty("secrets", "No secrets", "A secret keeps a server's token out of the config file."),
  });
  const add = button("Set a secret", { class: "primary" }, () => setSecret());
  return {
    element: [heading("Secrets", `Values that the config uses as \${NAME}`, add), list.element],
    refresh: async () => list.show((await get("v1/config/secrets")).secrets),
  };
}
