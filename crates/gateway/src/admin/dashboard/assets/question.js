// A server's question during a call: a form to fill in, a page to visit, a model's turn, or roots.

import { message } from "./content.js";
import { button, buttons, field, form, outwardLink, submit, textarea } from "./controls.js";
import { h } from "./dom.js";
import { schemaFields } from "./form.js";
import { listOf } from "./schema.js";
import { lines, revealed, textOf } from "./text.js";

const DECLINED = '{"action":"decline"}';

function elicitation(params) {
  const words = h("p", { class: "description" }, revealed(textOf(params.message)));
  if (params.mode === "url") {
    return {
      title: "You are asked to visit a page",
      content: [words, h("p", {}, "Continue at ", outwardLink(textOf(params.url)))],
      verb: "Continue",
      read: () => '{"action":"accept"}',
      declined: DECLINED,
    };
  }
  const editor = schemaFields(params.requestedSchema);
  return {
    title: "The call asks you a question",
    content: [words, editor.element],
    read: () => `{"action":"accept","content":${editor.read()}}`,
    declined: DECLINED,
  };
}

function sampling(params) {
  const box = textarea();
  const content = () => ({ type: "text", text: box.value });
  const system = params.systemPrompt && { type: "text", text: params.systemPrompt };
  return {
    title: "The server asks a model. Answer in its place",
    content: [
      system && message({ role: "system", content: system }),
      listOf(params.messages).map(message),
      field("The model's answer", box),
    ],
    read: () => JSON.stringify({ role: "assistant", model: "a person", content: content() }),
  };
}

function roots() {
  const box = textarea({ placeholder: "file:///home/me/project" });
  return {
    title: "The server asks which folders it should work in",
    content: field("Roots", box, "One URI on each line, or none."),
    read: () => JSON.stringify({ roots: lines(box.value).map((uri) => ({ uri })) }),
  };
}

const KINDS = new Map([
  ["elicitation/create", elicitation],
  ["sampling/createMessage", sampling],
  ["roots/list", roots],
]);

/** The form for a request. `onAnswer` gets the JSON text of the result, or nothing to refuse. */
export function questionForm({ method, params }, onAnswer) {
  if (!KINDS.has(method)) return undefined;
  const { title, content, read, verb = "Answer", declined } = KINDS.get(method)(params ?? {});
  const decline = button("Decline", {}, () => onAnswer(declined));
  const element = form(
    () => onAnswer(read()),
    h("h3", {}, title),
    content,
    buttons(decline, submit(verb)),
  );
  element.classList.add("question");
  return element;
}
