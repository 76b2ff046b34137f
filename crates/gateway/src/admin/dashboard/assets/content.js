// What a server replies: text, pictures, sound, resources, messages and structured content.

import { aside, badge, button, mono, scrollingCode } from "./controls.js";
import { download, h } from "./dom.js";
import { member, pretty } from "./json.js";
import { listOf } from "./schema.js";
import { number, phrases, revealed, textOf } from "./text.js";

/** More text than this would freeze the tab. The rest can be saved as a file. */
const MAX_CHARACTERS = 200_000;
const MAX_BLOCKS = 200;

function textBlock(text, label, layOut = String) {
  if (text.length <= MAX_CHARACTERS) return scrollingCode(layOut(text), label);
  return [
    scrollingCode(layOut(text.slice(0, MAX_CHARACTERS)), label),
    aside(
      `The first ${number(MAX_CHARACTERS)} of ${number(text.length)} characters are shown. `,
      button("Save them all", { class: "link" }, () => download("result.txt", [text])),
    ),
  ];
}

/** Base64 data: shown if it is a picture or a sound, and otherwise offered as a file. */
function binary(data, mimeType, name) {
  let bytes;
  try {
    bytes = atob(textOf(data));
  } catch {
    return aside("The data is not valid base64.");
  }
  const [type, medium] = textOf(mimeType).match(/^(image|audio)\/[\w.+-]+/i) ?? [];
  const src = type && `data:${type};base64,${data}`;
  const save = () => download(name, [Uint8Array.from(bytes, (it) => it.charCodeAt(0))]);
  return [
    medium?.toLowerCase() === "image" && h("img", { src, alt: "A picture from the server" }),
    medium?.toLowerCase() === "audio" && h("audio", { src, controls: true }),
    aside(
      revealed(phrases(textOf(mimeType), `${number(bytes.length)} bytes`)),
      " ",
      button("Save", { class: "link" }, save),
    ),
  ];
}

function resource(contents) {
  const uri = textOf(contents?.uri);
  return [
    h("p", {}, badge("resource"), " ", mono(uri)),
    typeof contents?.text === "string"
      ? textBlock(contents.text, "Resource")
      : binary(contents?.blob, contents?.mimeType, uri.split("/").at(-1) || "resource"),
  ];
}

export function contentBlock(block) {
  switch (block?.type) {
    case "text":
      return block.text ? textBlock(textOf(block.text), "Result") : aside("The text is empty.");
    case "image":
    case "audio":
      return binary(block.data, block.mimeType, block.type);
    case "resource":
      return resource(block.resource);
    case "resource_link":
      return [
        h("p", {}, badge("link"), " ", mono(textOf(block.uri))),
        aside(revealed(phrases(textOf(block.name), textOf(block.description)))),
      ];
    default:
      return textBlock(JSON.stringify(block ?? null), "Content of an unknown type", pretty);
  }
}

export const message = (it) => [
  h("h3", {}, revealed(textOf(it?.role))),
  [it?.content].flat().map(contentBlock),
];

/** The reply to a call, a read or a request for a prompt, from its JSON text. */
export function replyContent(reply) {
  const { result, error } = JSON.parse(reply);
  const structured = result && member(member(reply, "result"), "structuredContent");
  const some = (items, show) => [
    listOf(items).slice(0, MAX_BLOCKS).map(show),
    listOf(items).length > MAX_BLOCKS && aside(`Only the first ${MAX_BLOCKS} parts are shown.`),
  ];
  const shown = [
    error && textBlock(textOf(error.message), "Error"),
    some(result?.content, contentBlock),
    some(result?.contents, resource),
    some(result?.messages, message),
    structured && [
      h("h3", {}, "Structured content"),
      textBlock(structured, "Structured content", pretty),
    ],
  ];
  return [
    shown.flat(Infinity).some(Boolean) ? shown : aside("The result is empty."),
    h("details", {}, h("summary", {}, "The whole reply"), textBlock(reply, "Reply", pretty)),
  ];
}
