// The button that starts a login at a server.

import { post } from "./api.js";
import { action } from "./controls.js";
import { tell } from "./dialog.js";
import { h } from "./dom.js";
import { duration } from "./text.js";

/** `url` is the operation that gives a one-time link. */
export const logInButton = (label, name, url) =>
  action(label, { class: "primary", "aria-label": `${label} to ${name}` }, async () => {
    const { url: href, expires_in } = await post(url);
    // A tab that a script opens after a request is blocked, so the person follows a link.
    const attributes = { class: "button primary", href, target: "_blank", rel: "noreferrer" };
    const link = h("a", { ...attributes, onclick: () => dialog.close() }, "Open the login page");
    const words = `The link opens in a new tab. It works once, for ${duration(expires_in * 1000)}.`;
    const dialog = tell(`${label} to ${name}`, h("p", {}, words), h("p", {}, link));
  });
