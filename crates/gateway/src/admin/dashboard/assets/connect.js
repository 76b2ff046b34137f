// The Connect page: the snippet that points an editor at an agent.

import { getAll, path } from "./api.js";
import { agentMenu, aside, field, fields, heading, select } from "./controls.js";
import { signInIssuer } from "./credential.js";
import { fill, h } from "./dom.js";
import { href } from "./router.js";
import { snippets } from "./snippets.js";

const WAYS = {
  "sign-in": [
    "Over HTTP, signing in",
    "The editor opens your organisation's sign-in page when it first connects.",
  ],
  key: [
    "Over HTTP, with a key",
    "Replace YOUR_KEY with an API key for this agent. An admin makes keys.",
  ],
  open: [
    "Over HTTP, without a credential",
    "This works only on the gateway's machine, and only while it has no API key and no auth section.",
  ],
  stdio: [
    "By launching mcpool",
    "This works only on the gateway's machine. It uses your own config, and needs no running gateway.",
  ],
};

export function connect(parameters, me) {
  const [snippet, advice, way] = [snippets(), aside(), select({ onchange: show }, [])];
  const agents = agentMenu(parameters.agent ?? me.agents[0], offerWays);
  const card = h(
    "div",
    { class: "card stack", hidden: true },
    fields(snippet.menu, field("How it connects", way)),
    advice,
    snippet.output,
  );
  const none = h(
    "p",
    { class: "card", hidden: true },
    "You may use no agent yet. An admin can change that.",
  );
  let [known, hasSignIn] = [undefined, false];

  function offerWays() {
    const agent = known.find(({ id }) => id === agents.element.value);
    const isLocal = me.roles.includes("admin") && agent.read_only;
    const offered = [
      hasSignIn && "sign-in",
      "key",
      isLocal && !hasSignIn && agent.id === "default" && "open",
      isLocal && "stdio",
    ];
    fill(
      way,
      offered.filter(Boolean).map((value) => h("option", { value }, WAYS[value][0])),
    );
    show();
  }

  function show() {
    const agent = agents.element.value;
    const url = `${me.url}/${path`v1/agents/${agent}/mcp`}`;
    const targets = {
      "sign-in": { url },
      key: { url, token: "YOUR_KEY" },
      open: { url: `${me.url}/mcp` },
      stdio: { args: agent === "default" ? ["stdio"] : ["stdio", "--agent", agent] },
    };
    const makesKeys = way.value === "key" && me.roles.includes("admin");
    fill(
      advice,
      WAYS[way.value][1],
      makesKeys && [" ", h("a", { href: href("keys") }, "Go to Keys")],
    );
    snippet.show(targets[way.value]);
  }

  return {
    element: h(
      "div",
      { class: "stack narrow" },
      heading("Connect", "Point an editor at this gateway", agents.element),
      card,
      none,
    ),
    async refresh() {
      if (known) return;
      hasSignIn = Boolean(await signInIssuer());
      known = me.roles.includes("viewer")
        ? await getAll("v1/agents", "agents")
        : me.agents.map((id) => ({ id }));
      agents.show(known.map(({ id }) => id));
      [card.hidden, none.hidden] = [known.length === 0, known.length > 0];
      if (known.length > 0) offerWays();
    },
  };
}
