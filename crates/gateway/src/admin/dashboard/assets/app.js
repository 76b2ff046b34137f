// The entry point: signing in, navigation, and the timer that refreshes the open page.

import { get, redeem, SignedOut, token } from "./api.js";
import { approvals } from "./approvals.js";
import { audit } from "./audit.js";
import { fill, h, setText } from "./dom.js";
import { pins } from "./pins.js";
import { servers } from "./servers.js";
import { tools } from "./tools.js";

const REFRESH_MS = 1000;
const PAGES = { Servers: servers, Tools: tools, Approvals: approvals, Pins: pins, Audit: audit };

const [nav, main, banner, signOut] = ["nav", "main", "#trouble", "#sign-out"].map((selector) =>
  document.querySelector(selector),
);
const waiting = h("span", { class: "tally" });
const links = Object.keys(PAGES).map((name) => ({
  name,
  link: h("a", { href: `#${name.toLowerCase()}` }, name, name === "Approvals" && waiting),
}));
fill(
  nav,
  links.map(({ link }) => link),
);

/** The open page, as `{element, refresh}`, while signed in. */
let page;
let timer;
/** The number of the newest refresh. Only that one schedules the next. */
let latest = 0;

function showSignIn(reason) {
  token.forget();
  page = undefined;
  nav.hidden = signOut.hidden = true;
  setText(banner, "");
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    open();
  };
  const form = h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", {}, "Run ", h("code", {}, "mcpool dashboard"), ", or paste the admin token."),
    h("label", {}, "Admin token", input),
    reason && h("p", { class: "problem", role: "alert" }, reason),
    h("button", { class: "primary" }, "Sign in"),
  );
  fill(main, form);
  input.focus();
}

async function countApprovals() {
  const pending = (await get("v1/approvals")).approvals.length;
  setText(waiting, pending ? String(pending) : "");
  document.title = pending ? `(${pending}) mcpool` : "mcpool";
}

async function refresh() {
  clearTimeout(timer);
  if (!page) return;
  const serial = ++latest;
  try {
    // A tab in the background still shows in its title that a call is waiting.
    await Promise.all([countApprovals(), document.hidden || page.refresh()]);
    setText(banner, "");
  } catch (error) {
    if (error instanceof SignedOut) return showSignIn(error.message);
    const isOffline = error instanceof TypeError;
    setText(banner, isOffline ? "The gateway does not answer. Trying again…" : error.message);
  }
  if (serial === latest) timer = setTimeout(refresh, REFRESH_MS);
}

/** Opens the page that the URL names, after redeeming its sign-in code if it has one. */
async function open() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code) {
    history.replaceState(null, "", location.pathname);
    try {
      await redeem(code);
    } catch (error) {
      if (!token.get()) return showSignIn(error.message);
    }
  }
  if (!token.get()) return showSignIn();
  nav.hidden = signOut.hidden = false;
  const current = links.find(({ link }) => link.hash === location.hash) ?? links[0];
  for (const each of links) each.link.ariaCurrent = each === current ? "page" : null;
  page = PAGES[current.name]();
  fill(main, page.element);
  refresh();
}

signOut.addEventListener("click", () => showSignIn());
addEventListener("hashchange", open);
addEventListener("stale", refresh);
document.addEventListener("visibilitychange", refresh);
open();
