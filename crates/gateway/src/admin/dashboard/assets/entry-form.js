// A server's entry, as fields or as JSON.
// Only a field that was changed is written, so whatever the fields cannot express is kept.

import { checkbox, field, fields, input, select, tabs, textarea } from "./controls.js";
import { fill, h } from "./dom.js";
import { isObject, listOf } from "./schema.js";
import { lines } from "./text.js";

const LOCAL_KEYS = ["command", "args", "env", "cwd"];
const REMOTE_KEYS = ["url", "headers", "auth", "oauth"];
const SECRET_HINT = `Write \${NAME} for a secret, to keep its value out of the file. *** keeps what is saved.`;

const SHARES = [
  ["", "One for each agent"],
  ["all", "One for all agents"],
  ["user", "One for each person"],
  ["session", "One for each session"],
];
const LOGINS = [
  ["", "None, or a header"],
  ["oauth", "OAuth"],
  ["secret", "A stored secret"],
];

/** A field over `entry[key]`. `parse` turns its text into the value. */
function bound(key, control, parse = (text) => text.trim()) {
  const initial = control.value;
  return {
    key,
    control,
    write(entry) {
      if (control.value === initial) return;
      if (control.value.trim()) entry[key] = parse(control.value);
      else delete entry[key];
    },
  };
}

function pairsField(key, pairs, separator, example) {
  const text = Object.entries(pairs ?? {}).map(([name, value]) => `${name}${separator}${value}`);
  function pair(line) {
    const at = line.indexOf(separator.trim());
    if (at < 1) throw new Error(`Write each line of ${key} like ${example}`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  }
  const control = textarea({ placeholder: example }, text.join("\n"));
  return bound(key, control, (typed) => Object.fromEntries(lines(typed).map(pair)));
}

/** A menu that also holds the entry's value, if that is none of the options. */
function menuField(key, value, options) {
  const isKnown = value === undefined || options.some(([option]) => option === value);
  const all = isKnown ? options : [...options, ["other", "As in the JSON"]];
  return bound(key, select({}, all, isKnown ? value : "other"));
}

function entryFields(entry, hasSecrets) {
  const text = (key, placeholder) =>
    bound(key, input({ value: [entry[key] ?? []].flat().join(" "), placeholder }));
  const [command, url] = [text("command", "npx"), text("url", "https://example.com/mcp")];
  const argsBox = textarea({ placeholder: "-y\nsome-mcp-server" }, listOf(entry.args).join("\n"));
  const args = bound("args", argsBox, lines);
  const env = pairsField("env", entry.env, "=", "NAME=value");
  const headers = pairsField("headers", entry.headers, ": ", "Name: value");
  const auth = menuField("auth", entry.auth, LOGINS);
  const share = menuField("share", entry.share === "agent" ? undefined : entry.share, SHARES);
  const lazy = input({ type: "checkbox", checked: entry.lazy === true });
  const hint = `One on each line. ${hasSecrets ? SECRET_HINT : "*** keeps what is saved."}`;
  const local = h(
    "div",
    { class: "stack" },
    field("Command", command.control),
    field("Arguments", args.control, "One on each line, without quotes."),
    field("Environment", env.control, hint),
  );
  const remote = h(
    "div",
    { class: "stack" },
    fields(field("URL", url.control), field("Login", auth.control)),
    field("Headers", headers.control, hint),
  );
  const wasRemote = entry.url !== undefined;
  const places = [
    ["local", "A command on the gateway's machine"],
    ["remote", "A URL"],
  ];
  const place = select({ onchange: showPlace }, places, wasRemote ? "remote" : "local");
  function showPlace() {
    [local.hidden, remote.hidden] = [place.value === "remote", place.value === "local"];
  }
  showPlace();

  function read() {
    const [next, isRemote] = [structuredClone(entry), place.value === "remote"];
    const unused = [...(isRemote ? LOCAL_KEYS : REMOTE_KEYS), "transport", "type"];
    if (isRemote !== wasRemote) for (const key of unused) delete next[key];
    for (const each of isRemote ? [url, auth, headers] : [command, args, env]) each.write(next);
    share.write(next);
    if (lazy.checked !== (entry.lazy === true)) next.lazy = lazy.checked;
    return next;
  }
  const element = [
    fields(field("It is", place), field("Copies", share.control)),
    local,
    remote,
    checkbox("Start it only when it is needed", lazy),
  ];
  return { element, read };
}

export function entryForm(entry, hasSecrets) {
  const [holder, raw] = [h("div", { class: "stack" }), textarea({ class: "tall" })];
  let [form, isRaw] = [undefined, false];
  function showFields(shown) {
    form = entryFields(shown, hasSecrets);
    fill(holder, form.element);
  }
  function read() {
    if (!isRaw) return form.read();
    const parsed = JSON.parse(raw.value);
    if (!isObject(parsed)) throw new Error("The entry must be a JSON object.");
    return parsed;
  }
  /** Carries the entry over to the other view. If it cannot be read, the view stays. */
  function onchange(view) {
    const current = read();
    isRaw = view === "JSON";
    if (isRaw) raw.value = JSON.stringify(current, null, 2);
    else showFields(current);
  }
  showFields(entry);
  const json = field("Entry as JSON", raw, "Every key of a server in the config works here.");
  return { element: tabs("View", { Fields: holder, JSON: json }, onchange), read };
}
