// Numbers, times and other people's text, as the page writes them.

const HIDDEN = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/u;
/** Ordinary text that holds such characters: line ends, emoji, and the joiners of some scripts. */
const ORDINARY = [
  String.raw`\r\n`,
  String.raw`\p{RGI_Emoji}`,
  String.raw`[\p{scx=Arabic}\p{scx=Devanagari}\p{scx=Sinhala}][\u200c\u200d]`,
];
const ORDINARY_OR_HIDDEN = new RegExp(`${ORDINARY.join("|")}|(${HIDDEN.source})`, "gv");

const escaped = (character) =>
  character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/** Escapes, as `\uXXXX`, the characters that would hide or reorder text. */
export function revealed(value) {
  const text = String(value ?? "");
  if (!HIDDEN.test(text)) return text;
  return text.replace(ORDINARY_OR_HIDDEN, (match, hidden) =>
    hidden ? escaped(hidden) : match.replace("\r", ""),
  );
}

/** A value from a server that should be a string, or else nothing. */
export const textOf = (value) => (typeof value === "string" ? value : "");

export const number = (value) => value.toLocaleString("en");

export const count = (amount, noun, plural = `${noun}s`) =>
  `${number(amount)} ${amount === 1 ? noun : plural}`;

/** The phrases that are present, on one line. */
export const phrases = (...all) => all.filter(Boolean).join(" · ");

export function duration(ms) {
  if (ms < 999.5) return `${Number(ms.toPrecision(ms < 100 ? 2 : 3))} ms`;
  if (ms < 90_000) return `${Number((ms / 1000).toPrecision(2))} s`;
  const minutes = Math.round(ms / 60_000);
  if (minutes < 60) return `${minutes} min`;
  const hours = Math.round(minutes / 60);
  const units =
    minutes < 23.5 * 60
      ? [`${Math.floor(minutes / 60)} h`, minutes % 60 && `${minutes % 60} min`]
      : [count(Math.floor(hours / 24), "day"), hours % 24 && `${hours % 24} h`];
  return units.filter(Boolean).join(" ");
}

/** The time left until a moment, to the second. */
export const timeUntil = (at) => duration(Math.max(1, Math.round((at - Date.now()) / 1000)) * 1000);

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "short", timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export const clock = (at) => CLOCK.format(at);
export const moment = (at) => MOMENT.format(at);
export const date = (at) => (at == null ? "" : DATE.format(at));

/** A test of whether some texts hold every word of a search, whatever the case. */
export function matcher(search) {
  const words = search.toLowerCase().split(/\s+/);
  return (...texts) => {
    const all = texts.join(" ").toLowerCase();
    return words.every((word) => all.includes(word));
  };
}

/** The lines of a text that are not blank, trimmed. */
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** The items of a list that was typed with commas. */
export const commaList = (text) => lines(text.replaceAll(",", "\n"));
