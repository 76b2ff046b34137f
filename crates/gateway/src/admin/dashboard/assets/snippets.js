// What each editor needs in order to connect, over HTTP or by launching `mcpool stdio`.

import { aside, copyable, field, mono, select } from "./controls.js";
import { fill, h } from "./dom.js";

const json = (key, entry) => JSON.stringify({ [key]: { mcpool: entry } }, null, 2);
const shellWord = (word) =>
  /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
const headersOf = (token) => (token ? { headers: { Authorization: `Bearer ${token}` } } : {});

/** An editor with `mcpServers`, whose key for the URL is `urlKey`. */
const usual = (file, urlKey, more) => ({
  file,
  stdio: (args) => json("mcpServers", { command: "mcpool", args }),
  http:
    urlKey && ((url, token) => json("mcpServers", { ...more, [urlKey]: url, ...headersOf(token) })),
});

const EDITORS = {
  "Claude Code": {
    stdio: (args) =>
      `claude mcp add --scope user mcpool -- mcpool ${args.map(shellWord).join(" ")}`,
    http: (url, token) =>
      `claude mcp add --scope user --transport http mcpool ${shellWord(url)}` +
      (token ? ` --header "Authorization: Bearer ${token}"` : ""),
  },
  "Claude Desktop": usual("claude_desktop_config.json"),
  Codex: {
    file: "~/.codex/config.toml",
    stdio: (args) => `[mcp_servers.mcpool]\ncommand = "mcpool"\nargs = ${JSON.stringify(args)}`,
    http: (url, token) =>
      `[mcp_servers.mcpool]\nurl = ${JSON.stringify(url)}` +
      (token ? `\nhttp_headers = { Authorization = "Bearer ${token}" }` : ""),
  },
  Cursor: usual("~/.cursor/mcp.json", "url"),
  "Gemini CLI": usual("~/.gemini/settings.json", "httpUrl"),
  "VS Code": {
    file: ".vscode/mcp.json",
    stdio: (args) => json("servers", { type: "stdio", command: "mcpool", args }),
    http: (url, token) => json("servers", { type: "http", url, ...headersOf(token) }),
  },
  Windsurf: usual("~/.codeium/windsurf/mcp_config.json", "serverUrl"),
  "Another client": usual("the client's config", "url", { type: "http" }),
};

/** A menu of editors, and the chosen one's snippet for a target: `{url, token?}` or `{args}`. */
export function snippets() {
  let target;
  const menu = select({ onchange: () => show(target) }, Object.keys(EDITORS));
  const output = h("div", { class: "stack tight" });
  function show(next) {
    target = next;
    const { file, stdio, http } = EDITORS[menu.value];
    const text = target.args ? stdio(target.args) : http?.(target.url, target.token);
    if (!text)
      return fill(output, aside(`The config of ${menu.value} takes only a command, not a URL.`));
    const where = file
      ? aside("Add this to ", mono(file), ", and restart the editor.")
      : aside("Run this in a terminal.");
    return fill(output, where, copyable(text, "Snippet"));
  }
  return { menu: field("Editor", menu), output, show };
}
