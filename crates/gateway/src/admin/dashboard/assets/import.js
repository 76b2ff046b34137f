// Brings in the servers of the editors on the gateway's machine, as `mcpool import` does.

import { get, post, SLOW } from "./api.js";
import { aside, badge, buttons, form, mono, problem, submit, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { go } from "./router.js";
import { count, revealed } from "./text.js";

const OUTCOMES = {
  added: ["new", "good"],
  merged: ["same as another", ""],
  present: ["already here", ""],
  skipped: ["left out", "warn"],
};

function serverRow({ name, outcome, runs, reason }) {
  const detail = h("small", {}, revealed(reason ?? runs));
  const what = h("div", {}, h("p", {}, h("b", {}, revealed(name))), detail);
  return h("li", {}, what, badge(...(OUTCOMES[outcome] ?? [outcome])));
}

const fileSection = ({ program, path, error, servers }) =>
  h(
    "section",
    {},
    h("h2", {}, program),
    h("small", {}, mono(path)),
    error && problem(error),
    h("ul", { class: "rows" }, servers.map(serverRow)),
  );

async function run() {
  const { added } = await post("v1/config/import");
  toast(`Imported ${count(added.length, "server")}.`);
  go("servers");
}

function plan({ files, added }) {
  const relevant = files.filter((file) => file.error || file.servers.length > 0);
  if (relevant.length === 0) {
    return [
      h("h2", {}, "No editor on the gateway's machine has servers"),
      aside("If your editors are on another machine, copy a config from there into Paste JSON."),
    ];
  }
  const confirm = submit(`Import ${count(added.length, "server")}`);
  return [
    aside(
      "These are the servers of the editors on the gateway's machine. The editors' own files are not changed. To point the editors at mcpool, run ",
      mono("mcpool import --point"),
      ".",
    ),
    relevant.map(fileSection),
    added.length > 0 ? form(run, buttons(confirm)) : aside("There is nothing new to import."),
  ];
}

export function importPanel() {
  const element = h("div", { class: "card stack" }, aside("Looking for editors…"));
  const load = () =>
    get("v1/config/import", SLOW).then(
      (found) => fill(element, plan(found)),
      (error) => fill(element, problem(error.message)),
    );
  return { element, load };
}
