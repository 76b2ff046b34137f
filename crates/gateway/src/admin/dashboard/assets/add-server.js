// The page that adds servers: by hand, from pasted JSON, from the registry, or from editors.

import { get, getAll, post, SLOW, withQuery } from "./api.js";
import {
  action,
  agentMenu,
  aside,
  buttons,
  field,
  form,
  heading,
  input,
  mono,
  note,
  problem,
  submit,
  tabs,
  textarea,
  toast,
} from "./controls.js";
import { fill, h } from "./dom.js";
import { importPanel } from "./import.js";
import { go, href, refreshNow, remember } from "./router.js";
import { serverEditor } from "./server-editor.js";
import { entriesOf } from "./server-entries.js";
import { revealed } from "./text.js";

const card = (...children) => h("div", { class: "card stack" }, children);

/** An editor for a new server, which leads to the server's page once it is saved. */
const newServer = (home, found) =>
  serverEditor({ ...found, home, isNew: true }, (name) => {
    toast(`Added ${name}.`);
    go("server", { agent: home.agent, name });
  });

function pastePanel(home) {
  const [text, found] = [textarea({ class: "tall", required: true }), h("div", { class: "stack" })];
  function oneOfSeveral({ name, entry }) {
    const holder = h("div");
    function onSaved(saved) {
      const link = h("a", { href: href("server", { agent: home.agent, name: saved }) }, saved);
      fill(holder, note("good", "Added ", link, "."));
      link.focus();
    }
    return fill(holder, serverEditor({ home, name, entry, isNew: true }, onSaved));
  }
  async function run() {
    fill(found);
    const { servers, warnings } = await post("v1/config/parse", { text: text.value });
    const editorOf = (it) => (servers.length > 1 ? oneOfSeveral(it) : newServer(home, it));
    fill(
      found,
      warnings.map((warning) => note("warn", revealed(warning))),
      servers.map((it) => card(it.entry ? editorOf(it) : problem(`${it.name}: ${it.error}`))),
    );
    found.querySelector("input")?.focus();
  }
  const hint =
    "From a server's README or an editor's config. Nothing runs until you try or save it.";
  return [card(form(run, field("JSON", text, hint), buttons(submit("Read it")))), found];
}

function registryPanel(home) {
  const [words, found] = [input({ type: "search", required: true }), h("div")];
  async function choose(server) {
    const chosen = await get(withQuery("v1/registry/entry", { server }), SLOW);
    const advice = "Anybody can publish in the registry. Read what this runs before you try it.";
    fill(
      found,
      card(
        h("h2", {}, mono(server), " ", h("small", {}, revealed(chosen.version))),
        chosen.deprecated && note("warn", "Its publisher has deprecated it."),
        aside(advice),
        newServer(home, chosen),
      ),
    );
    found.querySelector("input").focus();
  }
  const row = ({ name, title, description, version }) =>
    h(
      "li",
      {},
      h(
        "div",
        {},
        h("p", {}, h("b", {}, mono(name)), " ", h("small", {}, revealed(version))),
        h("small", {}, revealed([title, description].filter(Boolean).join(": "))),
      ),
      action("Choose", { "aria-label": `Choose ${revealed(name)}` }, () => choose(name)),
    );
  async function run() {
    fill(found);
    const { servers } = await get(withQuery("v1/registry/servers", { search: words.value }), SLOW);
    const list = h("ul", { class: "card rows" }, servers.map(row));
    fill(found, servers.length > 0 ? list : card(aside("The registry has no such server.")));
  }
  return [card(form(run, field("Search the registry", words), buttons(submit("Search")))), found];
}

export function addServer(parameters) {
  let [shownFor, tab] = [undefined, parameters.tab];
  const [content, imports] = [h("div", { class: "stack" }, aside("Loading…")), importPanel()];
  const agents = agentMenu(parameters.agent, refreshNow);
  function onchange(chosen) {
    tab = chosen;
    remember({ tab });
    if (tab === "Import") imports.load();
  }
  return {
    element: h(
      "div",
      { class: "stack narrow" },
      heading("Add a server", "It is in use as soon as it is saved", agents.element),
      content,
    ),
    async refresh() {
      if (shownFor === agents.element.value) return;
      agents.show((await getAll("v1/agents", "agents")).map(({ id }) => id));
      const home = await entriesOf(agents.element.value);
      shownFor = home.agent;
      const panels = {
        "By hand": card(newServer(home)),
        "Paste JSON": pastePanel(home),
        Registry: registryPanel(home),
        Import: imports.element,
      };
      fill(content, tabs("Ways to add a server", panels, onchange, tab));
      if (tab === "Import") imports.load();
    },
  };
}
