// The sign-in page, and the links that sign in without it.

import { get, post } from "./api.js";
import { button, field, form, input, problem, submit } from "./controls.js";
import { beginSignIn, finishSignIn, keepToken, signInIssuer, token } from "./credential.js";
import { fill, h } from "./dom.js";

/** Signs in with what the address holds: a provider's answer, or a code from `mcpool dashboard`. */
export async function signInFromAddress() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  try {
    await finishSignIn();
    if (!code) return;
    history.replaceState(null, "", location.pathname);
    keepToken((await post("dashboard/sign-in", {}, { token: code })).token);
  } catch (error) {
    // A link that was used already does no harm in a tab that is signed in.
    if (!token()) throw error;
  }
}

/** Keeps a token, once the gateway has said that it opens the API. */
async function signInWith(text) {
  if (!/^[!-~]+$/.test(text) || /^["']|["']$/.test(text)) {
    throw new Error("That is not a token: it has quotes, spaces or letters that no token has.");
  }
  const { roles, user } = await get("v1/me", { token: text });
  if (roles.length === 0 && !user) {
    throw new Error("This key has no role and belongs to no person, so it opens no page here.");
  }
  keepToken(text);
}

export function signInPage(reason, onSignedIn) {
  const secret = input({ type: "password", required: true });
  const [organisation, earlier] = [h("div", { class: "stack" }), h("div")];
  const enter = submit("Sign in");
  async function run() {
    fill(earlier);
    await signInWith(secret.value.trim());
    onSignedIn();
  }
  function offerOrganisation(issuer) {
    if (!issuer) return;
    const begin = () => beginSignIn(issuer).catch((error) => fill(earlier, problem(error.message)));
    enter.className = "";
    fill(
      organisation,
      button("Sign in with your organisation", { class: "primary" }, begin),
      h("p", { class: "divider" }, "or"),
    );
  }
  signInIssuer().then(offerOrganisation, () => {});
  const hint = ["Or run ", h("code", {}, "mcpool dashboard"), " on the gateway's machine."];
  return h(
    "div",
    { class: "card stack sign-in" },
    h("img", { src: "dashboard/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", {}, "Sign in to mcpool"),
    fill(earlier, reason && problem(reason)),
    organisation,
    form(run, field("Admin token or API key", secret, hint), enter),
  );
}
