// Defines `tools` and `console`, given the host's functions. No limit is enforced here, since a
// script can change whatever this code uses.
(send, print, finish) => {
  const { parse, stringify, rawJSON } = JSON;
  const waiting = new Map();

  // An integer that a number would round, such as a 64-bit id, becomes a BigInt and back.
  const revive = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const read = (json) => (/\d{16}/.test(json) ? parse(json, revive) : parse(json));
  const replace = (_, value) => {
    if (typeof value === "bigint") return rawJSON(String(value));
    if (value instanceof Error) return { ...value, message: value.message };
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Promise) throw new TypeError("a promise cannot be passed on; await it first");
    return value instanceof Set ? [...value] : value;
  };
  const show = (value) =>
    (typeof value === "string" ? value : (stringify(value, replace) ?? String(value))).toWellFormed();
  JSON.stringify = (value, replacer, space) =>
    stringify(value, replacer ?? ((_, it) => (typeof it === "bigint" ? rawJSON(String(it)) : it)), space);

  const explain = (error) => {
    if (!(error instanceof Error)) return show(error);
    const line = /\bcode:(\d+)/.exec(error.stack);
    const kind = error.name === "ToolError" ? ` (${error.kind}, from ${error.tool})` : "";
    return show(`${error.name}${kind}${line ? ` at line ${line[1]}` : ""}: ${error.message}`);
  };

  const call = (tool, input = {}) => {
    // It is made now, so that its stack has the line of the call.
    const error = Object.assign(new Error(), { name: "ToolError", tool });
    return new Promise((resolve, reject) => {
      const json = stringify(input, replace);
      if (!json?.startsWith("{")) throw new TypeError(`${tool} takes one object of arguments`);
      waiting.set(send(show(tool), json), { resolve, reject, error });
    });
  };
  // Without the exception for `then`, awaiting `tools` itself would call a tool.
  const get = (_, name) => (typeof name === "string" && name !== "then" ? (input) => call(name, input) : undefined);
  globalThis.tools = new Proxy({}, { get });
  const log = (...values) => print(values.map(show).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };

  return {
    fail: (error) => finish(explain(error)),
    async start(main) {
      try {
        const value = await main();
        if (value !== undefined) log(value);
        finish(undefined);
      } catch (error) {
        finish(explain(error));
      }
    },
    settle(id, isResult, json) {
      const { resolve, reject, error } = waiting.get(id);
      waiting.delete(id);
      if (isResult) resolve(read(json));
      else reject(Object.assign(error, read(json)));
    },
  };
};
