// The frame of the Tools, Resources and Prompts pages: a list to search, and the chosen item.

import { getAll } from "./api.js";
import {
  agentMenu,
  aside,
  badge,
  button,
  empty,
  form,
  heading,
  searchBox,
  submit,
} from "./controls.js";
import { fill, h, keyed, patch, setText } from "./dom.js";
import { refreshNow, remember } from "./router.js";
import { panesOf, run } from "./runs.js";
import { count, matcher, number, revealed } from "./text.js";

const MAX_ROWS = 200;
/** How many panes stay, with their results, after the person has turned to others. */
const MAX_KEPT = 8;

/**
 * @typedef {object} Item
 * @property {string} name
 * @property {string} server
 * @property {string} description
 * @property {string} [alias] Another name by which it is found.
 *
 * @typedef {object} Kind
 * @property {string} page
 * @property {string} title
 * @property {string} noun
 * @property {(agent: string) => Promise<Item[]>} list
 * @property {(item: Item) => Detail} detail
 * @property {(items: Item[]) => string} [remark] What follows the count.
 *
 * @typedef {object} Detail
 * @property {unknown} [about] What every viewer sees.
 * @property {unknown} [inputs] The controls of the request.
 * @property {string} verb
 * @property {string} method
 * @property {() => string} params The members of the request's `params`, as JSON text.
 */

function pane(agent, item, { about, inputs, verb, method, params }, mayUse, onUse) {
  const output = h("div", { class: "stack output", role: "status" });
  function send() {
    const asked = { agent, method, params: params(), name: item.name };
    onUse();
    return run(asked, output);
  }
  const last = mayUse
    ? h("p", {}, submit(verb))
    : aside("Your role lets you read this, not use it.");
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "top" },
      h("h2", { tabindex: -1 }, h("code", {}, revealed(item.name))),
      badge(item.server),
    ),
    h("p", { class: "description" }, revealed(item.description)),
    about,
    form(send, inputs, last),
    output,
  );
}

/** @param {Kind} kind */
export function explorer(kind, parameters, me) {
  const kept = panesOf(kind.page);
  /** Without an address of its own, the page comes back to the last request. */
  const start =
    parameters.agent || parameters.name ? parameters : ([...kept.values()].at(-1) ?? {});
  let [items, chosen, isShown] = [undefined, start.name, false];
  const summary = h("span", {}, "Listing…");
  const [list, noMatch] = [h("ul", { class: "picker" }), h("p", { class: "placeholder" })];
  const recent = h("div", { class: "recent" });
  const holder = h("section", { class: "card pane", "aria-label": `The chosen ${kind.noun}` });
  const none = empty(
    kind.page,
    `No ${kind.noun}s`,
    `No server of this agent offers a ${kind.noun}.`,
  );
  const search = searchBox(`Search ${kind.noun}s`, parameters.q, showList);
  const agents = agentMenu(start.agent, () => {
    items = undefined;
    choose(undefined);
    refreshNow();
  });
  const agent = () => agents.element.value;
  const addressOf = (name) => JSON.stringify([agent(), name]);

  function newPane(item) {
    const [address, entry] = [addressOf(item.name), { agent: agent(), name: item.name }];
    function keep() {
      kept.delete(address);
      kept.set(address, entry);
      const oldest = [...kept].find(([, it]) => !it.element.querySelector("form[aria-busy]"));
      if (kept.size > MAX_KEPT && oldest) kept.delete(oldest[0]);
      showList();
    }
    const mayUse = me.roles.includes("admin") || me.agents.includes(agent());
    entry.element = pane(agent(), item, kind.detail(item), mayUse, keep);
    return entry.element;
  }

  function showPane() {
    const item = items?.find(({ name }) => name === chosen);
    const element = kept.get(addressOf(chosen))?.element ?? (item && newPane(item));
    isShown = Boolean(element);
    fill(
      holder,
      element || h("p", { class: "placeholder" }, `Choose a ${kind.noun} to read or try it.`),
    );
  }

  function choose(name) {
    chosen = name;
    remember({ agent: agent(), name });
    showPane();
    showList();
    holder.querySelector("h2")?.focus();
  }

  const showRows = keyed(
    list,
    (item) => item.name,
    ({ name }) => {
      const words = h("small");
      const row = button([h("code", {}, revealed(name)), words], {}, () => choose(name));
      function update({ description }) {
        row.ariaCurrent = name === chosen ? "true" : null;
        setText(words, revealed(description.slice(0, 200)));
      }
      return { element: h("li", {}, row), update };
    },
  );

  function showList() {
    const matches = matcher(search.value);
    const found = (items ?? []).filter((it) =>
      matches(it.name, it.alias, it.server, it.description),
    );
    showRows(found.slice(0, MAX_ROWS));
    const rest =
      found.length > MAX_ROWS
        ? `${number(found.length - MAX_ROWS)} more. Search to find them.`
        : "";
    setText(noMatch, items && found.length === 0 ? `No ${kind.noun} matches.` : rest);
    setText(
      summary,
      items ? count(items.length, kind.noun) + (kind.remark?.(items) ?? "") : "Listing…",
    );
    const own = [...kept.values()].filter((it) => it.agent === agent()).reverse();
    const links = own.map(({ name }) => button(revealed(name), {}, () => choose(name)));
    patch(recent, links.length > 0 && [h("small", {}, "Your results"), links]);
    none.hidden = items?.length !== 0 || links.length > 0;
    split.hidden = !none.hidden;
  }

  const split = h(
    "div",
    { class: "split" },
    h("div", { class: "card flush" }, list, noMatch),
    holder,
  );
  showPane();
  return {
    element: [heading(kind.title, summary, agents.element, search), split, none, recent],
    // A list can be megabytes, and rarely changes.
    intervalMs: 10_000,
    async refresh() {
      agents.show((await getAll("v1/agents", "agents")).map(({ id }) => id));
      if (!isShown) showPane();
      const asked = agent();
      const listed = await kind.list(asked);
      if (asked !== agent()) return;
      items = listed;
      if (!isShown) showPane();
      showList();
    },
  };
}
