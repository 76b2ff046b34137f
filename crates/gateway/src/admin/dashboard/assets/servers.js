// Each server's state, and the traffic through all of them.

import { get, path, post } from "./api.js";
import { chart } from "./charts.js";
import {
  action,
  code,
  count,
  duration,
  empty,
  fill,
  h,
  heading,
  keyed,
  revealed,
  setText,
} from "./dom.js";

const TONES = {
  connected: "good",
  connecting: "warn",
  suspect: "warn",
  reconnecting: "warn",
  parked: "bad",
  invalid: "bad",
};

/** The one-line summary of a server's status. */
function facts(server) {
  const all = [
    server.transport,
    server.era,
    server.era && count(server.tools, "tool"),
    server.pid && `pid ${server.pid}`,
    server.restarts && count(server.restarts, "restart"),
    server.calls_in_flight && `${server.calls_in_flight} in flight`,
    server.breaker !== "closed" && `breaker ${server.breaker.replace("_", " ")}`,
    server.next_retry_ms && `next try in ${duration(Math.ceil(server.next_retry_ms / 1e3) * 1e3)}`,
  ];
  return all.filter(Boolean).join(" · ");
}

const describeFinding = ({ tool, place, excerpt }) =>
  `Suspicious text in ${tool ? `${place} of ${tool}` : place}: ${excerpt}`;

function logInButton(route, name, container) {
  return action("Log in", { class: "primary", "aria-label": `Log in to ${name}` }, async () => {
    // The URL comes from the server, so show its host instead of opening it at once.
    const url = new URL((await post(`${route}/login`)).url);
    if (!/^https?:$/.test(url.protocol)) throw new Error("The login page is not a web address.");
    const link = h("a", { href: url, target: "_blank", rel: "noreferrer" }, url.host);
    fill(container, "Continue at ", link);
    link.focus();
    return `Follow the link to log in to ${name}.`;
  });
}

function row({ agent, name }) {
  const route = path`v1/agents/${agent}/mcp-servers/${name}`;
  const [state, summary] = [h("span"), h("span", { class: "facts" })];
  const [problem, warnings, loginLink] = [h("p"), h("p", { class: "aside" }), h("p")];
  const log = code("", `What ${name} wrote to stderr`);
  log.hidden = true;

  async function readLog() {
    if (log.hidden) return;
    const { text } = await get(path`dashboard/agents/${agent}/logs/${name}`);
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
    setText(log, text.trimEnd() || "It has written nothing.");
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }
  const showLog = action(
    "Log",
    { "aria-label": `Log of ${name}`, "aria-expanded": "false" },
    () => {
      log.hidden = !log.hidden;
      showLog.ariaExpanded = String(!log.hidden);
      return "";
    },
  );
  const logIn = logInButton(route, name, loginLink);
  const reconnect = action("Reconnect", { "aria-label": `Reconnect ${name}` }, async () => {
    await post(`${route}/reconnect`);
    return `${name} is reconnecting.`;
  });
  const title = h("h3", {}, agent !== "default" && h("span", {}, `${agent} / `), name);
  const buttons = h("span", { class: "buttons" }, logIn, showLog, reconnect);
  const top = h("div", { class: "top" }, state, title, summary, buttons);
  return {
    element: h("li", { "aria-label": name }, top, problem, warnings, loginLink, log),
    update(server) {
      state.className = `badge ${TONES[server.state] ?? ""}`;
      setText(state, server.state);
      setText(summary, facts(server));
      problem.className = server.error ? "problem" : "aside";
      setText(problem, server.error ?? (server.last_error ? `Earlier: ${server.last_error}` : ""));
      setText(
        warnings,
        revealed([...server.warnings, ...server.findings.map(describeFinding)].join("\n")),
      );
      logIn.hidden = !server.needs_login;
      if (logIn.hidden) fill(loginLink);
      showLog.hidden = server.transport !== "stdio";
      reconnect.hidden = server.state === "disabled";
      readLog().catch(() => {});
    },
  };
}

/** Gives each row a unique `id`, since a server has one row for each of its upstreams. */
function numbered(rows) {
  const seen = new Map();
  return rows.map((server) => {
    const pair = JSON.stringify([server.agent, server.name]);
    seen.set(pair, (seen.get(pair) ?? 0) + 1);
    return { ...server, id: pair + seen.get(pair) };
  });
}

/** The most rows shown. If there are more, the servers that are down come first. */
const MAX_ROWS = 300;

export function servers() {
  const rate = chart(
    "Calls per second",
    [
      { label: "all", field: "calls_per_second", tone: "accent" },
      { label: "failed", field: "failures_per_second", tone: "bad" },
    ],
    (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }),
  );
  const latency = chart(
    "Latency",
    [
      { label: "median", field: "median_ms", tone: "accent" },
      { label: "95th percentile", field: "p95_ms", tone: "warn" },
    ],
    duration,
  );
  const [summary, list] = [h("span"), h("ul", { class: "card rows servers" })];
  const none = empty("No servers yet. Run mcpool import, or mcpool add.");
  const show = keyed(list, (server) => server.id, row);
  const charts = h("div", { class: "charts" }, rate.element, latency.element);
  return {
    element: [heading("Servers", summary), charts, list, none],
    async refresh() {
      const [status, { points }] = await Promise.all([get("v1/status"), get("dashboard/activity")]);
      const all = numbered(status.servers);
      const down = all.filter((server) => server.error);
      const isCut = all.length > MAX_ROWS;
      const phrases = [
        count(all.length, "server"),
        `${all.filter((server) => server.state === "connected").length} connected`,
        down.length && `${down.length} down`,
        isCut && `the first ${MAX_ROWS} are shown`,
      ];
      setText(summary, phrases.filter(Boolean).join(", "));
      show(isCut ? [...new Set([...down, ...all])].slice(0, MAX_ROWS) : all);
      none.hidden = all.length > 0;
      rate.update(points);
      latency.update(points);
    },
  };
}
