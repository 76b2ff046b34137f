// The entry point: it signs in, opens the page that the address names, and keeps it fresh.

import { get, NoAnswer } from "./api.js";
import { empty, heading } from "./controls.js";
import { forget, SignedOut, signOut, token } from "./credential.js";
import { closeDialogs } from "./dialog.js";
import { fill, setText } from "./dom.js";
import { navigation } from "./navigation.js";
import { PAGES } from "./pages.js";
import { poll } from "./poll.js";
import { href, route } from "./router.js";
import { forgetRuns } from "./runs.js";
import { signInFromAddress, signInPage } from "./sign-in.js";
import { clock } from "./text.js";

const HEARTBEAT_MS = 1500;
/** A gateway that takes longer to say who the caller is counts as hung. */
const HEARTBEAT_TIMEOUT_MS = 5000;
const REFRESH_MS = 2000;

const [header, main, banner] = ["header", "main", "#trouble"].map((it) =>
  document.querySelector(it),
);

/** While signed in: the answer of `/v1/me`, the side bar, and the poll that renews both. */
let me;
let sideBar;
let heartbeat;
let answeredAt;
/** The open page, and the poll that refreshes it. */
let page;
let refresher;
/** The last error of each poll. */
let errors = {};

function report(source, error) {
  if (error instanceof SignedOut) return showSignIn(error.message);
  errors[source] = error;
  const worst = errors.heartbeat ?? errors.page;
  const since = answeredAt ? ` since ${clock(answeredAt)}` : "";
  const silence = `The gateway has not answered${since}. What you see may be out of date. Trying again…`;
  const isSilent = errors.heartbeat instanceof NoAnswer;
  setText(banner, isSilent ? silence : (worst?.message ?? ""));
  main.classList.toggle("stale", Boolean(worst));
  if (worst) page?.lost?.();
}

function stop() {
  heartbeat?.stop();
  refresher?.stop();
  [me, page, errors] = [undefined, undefined, {}];
  closeDialogs();
  forgetRuns();
  report("page");
}

function showSignIn(reason) {
  stop();
  forget();
  header.hidden = true;
  document.title = "Sign in · mcpool";
  fill(main, signInPage(reason, start)).querySelector("input").focus();
}

function refusal(title, text) {
  const notice = empty("rules", text, "Choose a page from the menu.");
  notice.hidden = false;
  return { element: [heading(title), notice] };
}

function openPage() {
  refresher?.stop();
  closeDialogs();
  const home = PAGES.find((each) => each.isHome && each.isFor(me));
  if (!route().name) history.replaceState(null, "", href(home.name));
  const { name, parameters } = route();
  const entry = PAGES.find((each) => each.name === name);
  if (!entry) page = refusal("Not found", "There is no such page");
  else if (!entry.isFor(me)) page = refusal(entry.title, "Your role does not open this page");
  else page = entry.open(parameters, me);
  sideBar.setCurrent(entry?.parent ?? name);
  fill(main, page.element).querySelector("h1").focus();
  scrollTo(0, 0);
  report("page");
  const { refresh, intervalMs = REFRESH_MS } = page;
  const refreshIfSeen = async () => document.hidden || refresh?.();
  refresher = poll(refreshIfSeen, intervalMs, (error) => report("page", error));
}

async function leave() {
  const ended = signOut();
  history.replaceState(null, "", location.pathname);
  showSignIn();
  await ended;
}

/** Counts what waits for a person. A tab in the background still shows that in its title. */
async function countWaiting({ roles }) {
  const [approvals, pins] = await Promise.all([
    roles.includes("approver") ? get("v1/approvals?limit=1").then((it) => it.total) : 0,
    roles.includes("viewer") ? get("v1/pins").then((it) => it.changes.length) : 0,
  ]);
  if (!me) return;
  sideBar.setCounts({ approvals, pins });
  document.title = approvals ? `(${approvals}) mcpool` : "mcpool";
}

/** Learns that the gateway answers, and follows a change of the caller or of their roles. */
async function beat() {
  const caller = await get("v1/me", { timeout: HEARTBEAT_TIMEOUT_MS });
  if (!token()) return;
  answeredAt = Date.now();
  const identity = (it) => JSON.stringify([it?.principal, it?.roles]);
  if (identity(caller) === identity(me)) Object.assign(me, caller);
  else {
    me = caller;
    const pages = PAGES.filter((each) => each.isFor(me));
    sideBar = navigation(header, pages, me, leave);
    header.hidden = false;
    document.title = "mcpool";
    openPage();
  }
  // The pages that list these report their own failures.
  counter.now();
}

const counter = poll(
  async () => me && countWaiting(me),
  10 * HEARTBEAT_MS,
  () => {},
);

async function start() {
  stop();
  try {
    await signInFromAddress();
  } catch (error) {
    return showSignIn(error.message);
  }
  if (!token()) return showSignIn();
  heartbeat = poll(beat, HEARTBEAT_MS, (error) => report("heartbeat", error));
}

function refreshAll() {
  heartbeat?.now();
  refresher?.now();
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith("#code=")) start();
  else if (me) openPage();
});
addEventListener("stale", refreshAll);
document.addEventListener("visibilitychange", refreshAll);
start();
