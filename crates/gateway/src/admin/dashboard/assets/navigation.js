// The side bar: the pages that the caller's roles open, and who is signed in.

import { button } from "./controls.js";
import { fill, h, setText } from "./dom.js";
import { icon } from "./icons.js";
import { href } from "./router.js";
import { number, revealed } from "./text.js";

/** Fills `header` with links to `pages`. */
export function navigation(header, pages, me, onSignOut) {
  const entries = pages
    .filter((page) => page.group)
    .map((page) => {
      const tally = h("span", { class: "tally" });
      const link = h("a", { href: href(page.name) }, icon(page.name), page.title, " ", tally);
      return { ...page, link, tally };
    });
  const groups = [...Map.groupBy(entries, (entry) => entry.group)].map(([title, members]) => [
    h("p", {}, title),
    members.map(({ link }) => link),
  ]);
  const setOpen = (isOpen) => {
    menu.ariaExpanded = String(isOpen);
  };
  const total = h("span", { class: "tally" });
  const menu = button([icon("menu"), "Menu ", total], { class: "menu quiet" }, () =>
    setOpen(menu.ariaExpanded !== "true"),
  );
  const roles = me.roles.includes("admin") ? "admin" : me.roles.join(", ") || "no role";
  const who = h("p", {}, h("b", {}, revealed(me.user ?? me.principal)), h("small", {}, roles));
  const logo = h("img", { src: "dashboard/icon.svg", alt: "", width: 26, height: 26 });
  const skip = button("Skip to the page", { class: "skip" }, () =>
    document.querySelector("h1").focus(),
  );
  fill(
    header,
    skip,
    h("span", { class: "brand" }, logo, "mcpool"),
    menu,
    h("nav", { "aria-label": "Pages", onclick: () => setOpen(false) }, groups),
    h("div", { class: "who" }, who, button("Sign out", { class: "quiet" }, onSignOut)),
  );
  setOpen(false);
  return {
    setCurrent(name) {
      for (const entry of entries) entry.link.ariaCurrent = entry.name === name ? "page" : null;
    },
    /** `counts` says, by page, how many things wait for a person. */
    setCounts(counts) {
      const show = (tally, amount) => setText(tally, amount ? number(amount) : "");
      for (const { name, tally } of entries) show(tally, counts[name]);
      show(
        total,
        Object.values(counts).reduce((sum, amount) => sum + amount, 0),
      );
    },
  };
}
