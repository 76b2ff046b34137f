// Saves the audit records that match a filter as a file.

import { getText, MAX_PAGE, SLOW, withQuery } from "./api.js";
import { download } from "./dom.js";
import { member, parts } from "./json.js";
import { count } from "./text.js";

/** The file is made in the tab's memory, so it has a limit. */
const MAX_RECORDS = 100_000;
const CSV_COLUMNS = (
  "id at event call principal user agent session method server tool decision rule approver reason " +
  "outcome duration_ms action target address count arguments"
).split(" ");

/** A CSV cell. An apostrophe keeps a spreadsheet from running a caller's text as a formula. */
function cell(value) {
  const text = String(value ?? "").replace(/^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

function csvLine(text) {
  const record = JSON.parse(text);
  const shown = { ...record, at: new Date(record.at).toISOString() };
  shown.arguments = member(text, "arguments");
  return `${CSV_COLUMNS.map((column) => cell(shown[column])).join(",")}\r\n`;
}

const FORMATS = {
  // Without the byte order mark, Excel does not read UTF-8.
  csv: (records) => [`\ufeff${CSV_COLUMNS.join(",")}\r\n`, records.map(csvLine).join("")],
  jsonl: (records) => [records.map((text) => `${text}\n`).join("")],
};

/** Saves the records, oldest first, and gives a sentence that says how many. */
export async function exportRecords(url, filter, format) {
  const pages = [];
  let before;
  do {
    const answer = await getText(withQuery(url, { ...filter, before, limit: MAX_PAGE }), SLOW);
    pages.unshift(parts(member(answer, "records")));
    before = JSON.parse(member(answer, "earlier") ?? "null");
  } while (before && pages.length * MAX_PAGE < MAX_RECORDS);
  const records = pages.flat();
  download(`mcpool-audit.${format}`, FORMATS[format](records));
  const saved = count(records.length, "record");
  return before ? `Saved only the newest ${saved}. Narrow the dates for more.` : `Saved ${saved}.`;
}
