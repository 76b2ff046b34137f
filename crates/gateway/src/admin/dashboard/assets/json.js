// JSON as text. Parsing would round large numbers and reorder keys, and what is shown must be
// what was sent.

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const OPENS = new Set("{[");
const CLOSES = new Set("}]");

export function pretty(text) {
  const tokens = text.match(TOKENS) ?? [];
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  const laidOut = tokens.map((token, at) => {
    if (OPENS.has(token)) depth++;
    if (CLOSES.has(token)) depth--;
    if (OPENS.has(token) && !CLOSES.has(tokens[at + 1])) return token + line();
    if (CLOSES.has(token) && !OPENS.has(tokens[at - 1])) return line() + token;
    if (token === ",") return token + line();
    return token === ":" ? ": " : token;
  });
  return laidOut.join("");
}

/** The texts of an array's elements, or of an object's keys and values in turn. */
export function parts(text) {
  const found = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    if (CLOSES.has(token)) depth--;
    if (depth === 0 || (depth === 1 && (token === "," || token === ":"))) {
      if (start) found.push(text.slice(start, index).trim());
      start = index + 1;
    }
    if (OPENS.has(token)) depth++;
  }
  return found.filter(Boolean);
}

/** The text of an object's member. */
export function member(text, key) {
  const all = parts(text);
  const at = all.findIndex((part, index) => index % 2 === 0 && JSON.parse(part) === key);
  return at < 0 ? undefined : all[at + 1];
}
