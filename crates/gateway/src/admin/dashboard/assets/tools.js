// The Tools page: search for a tool, and call it.

import { callTool, get, path } from "./api.js";
import { badge, code, count, duration, fill, h, heading, keyed, revealed, setText } from "./dom.js";
import { argumentsForm } from "./form.js";
import { pretty } from "./json.js";

const MAX_ROWS = 200;
const MAX_CHARACTERS = 200_000;
/** How long the tool list is cached. It can be megabytes, and rarely changes. */
const LIST_TTL_MS = 10_000;

const describe = ({ description }) => (typeof description === "string" ? description : "");
const shortened = (text) =>
  text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}\n… and more` : text;

function outcome(reply, elapsed) {
  const { result, error } = JSON.parse(reply);
  const kind = result?._meta?.["mcpool/error"]?.kind;
  const blocks = Array.isArray(result?.content) ? result.content : [];
  const text = error?.message ?? blocks.map((it) => it?.text ?? `[${it?.type}]`).join("\n");
  const status = error || result.isError ? badge(kind ?? "error", "bad") : badge("ok", "good");
  return [
    h("p", {}, status, h("span", { class: "facts" }, ` ${duration(elapsed)}`)),
    text && code(shortened(text), "Result"),
    h("details", {}, h("summary", {}, "The whole reply"), code(pretty(shortened(reply)), "Reply")),
  ];
}

function detail(agent, { server, tool }) {
  const form = argumentsForm(tool.inputSchema);
  const [output, run] = [h("div", { role: "status" }), h("button", { class: "primary" }, "Call")];
  async function onsubmit(event) {
    event.preventDefault();
    if (run.ariaBusy) return;
    run.ariaBusy = "true";
    fill(output, h("p", { class: "aside" }, "Waiting for the result, or for an approval…"));
    const start = performance.now();
    try {
      const reply = await callTool(agent, tool.name, form.read());
      fill(output, outcome(reply, performance.now() - start));
    } catch (error) {
      fill(output, h("p", { class: "problem" }, error.message));
    }
    run.ariaBusy = null;
  }
  return [
    h("h2", { tabindex: -1 }, h("code", {}, tool.name), badge(server)),
    h("p", { class: "description" }, revealed(describe(tool))),
    h("form", { onsubmit }, form.elements, h("p", {}, run)),
    output,
  ];
}

export function tools() {
  let [rows, listedAt, chosen] = [[], -Infinity, undefined];
  const [summary, list] = [h("span", {}, "Listing…"), h("ul", { class: "card rows picker" })];
  const pane = h("section", { class: "card pane", "aria-label": "The chosen tool" });
  const clear = () => fill(pane, h("p", { class: "empty" }, "Choose a tool to read or try it."));
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search tools",
  });
  const agents = h("select", { "aria-label": "Agent", hidden: true });
  const showAgents = keyed(agents, String, (value) => ({ element: h("option", { value }, value) }));

  const show = keyed(list, JSON.stringify, (row) => {
    function onclick() {
      chosen?.removeAttribute("aria-current");
      chosen = button;
      button.ariaCurrent = "true";
      fill(pane, detail(agents.value, row)).firstChild.focus();
    }
    const words = h("small", {}, revealed(describe(row.tool).slice(0, 200)));
    const button = h("button", { type: "button", onclick }, h("code", {}, row.tool.name), words);
    return { element: h("li", {}, button) };
  });

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter(({ tool }) => {
      const text = `${tool.name} ${describe(tool)}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    show(found.slice(0, MAX_ROWS));
    const shown = Math.min(found.length, MAX_ROWS);
    const all = count(rows.length, "tool");
    setText(summary, shown < rows.length ? `${shown} of ${all}` : all);
  }

  async function refresh() {
    if (performance.now() - listedAt < LIST_TTL_MS) return;
    const names = new Set((await get("v1/status")).servers.map((server) => server.agent));
    showAgents([...names].sort((a, b) => (b === "default") - (a === "default")));
    agents.hidden = names.size < 2;
    const agent = agents.value;
    const listed = agent ? (await get(path`dashboard/agents/${agent}/tools`)).tools : [];
    if (agent !== agents.value) return;
    [rows, listedAt] = [listed, performance.now()];
    filter();
  }

  search.addEventListener("input", filter);
  agents.addEventListener("change", () => {
    [rows, listedAt] = [[], -Infinity];
    filter();
    clear();
    dispatchEvent(new Event("stale"));
  });
  const split = h("div", { class: "split" }, list, clear());
  return { element: [heading("Tools", summary, agents, search), split], refresh };
}
