// What surrounds every page: the menu, the theme switch and the visitor.

import { h } from "../dom.js";
import { words } from "../format.js";
import { icon } from "./icons.js";

/** @import { Child } from "../dom.js" */
/** @import { Visitor } from "../types.js" */
/** @import { View } from "../view.js" */

/** Each entry has its section, its label and its icon. */
const MENU = {
  Cluster: [
    ["", "Overview", "overview"],
    ["flow", "Data flow", "flow"],
    ["nodes", "Nodes", "node"],
  ],
  Data: [
    ["topics", "Topics", "topic"],
    ["groups", "Groups", "group"],
    ["schemas", "Schemas", "schema"],
  ],
  Pipelines: [
    ["sql", "SQL editor", "sql"],
    ["queries", "Queries", "query"],
    ["connectors", "Connectors", "connector"],
    ["mirrors", "Mirrors", "mirror"],
  ],
  Access: [
    ["users", "Users", "user"],
    ["acls", "ACLs", "shield"],
  ],
};

export function brand() {
  const mark = h("img", { src: "/ui/assets/icon.svg", alt: "", width: 28, height: 28 });
  return h("div.brand", {}, mark, "Kasen");
}

/** @param {{ view: View, visitor: Visitor, section?: string, logOut: () => void }} options @param {Child} page */
export function shell({ view, visitor, section, logOut }, page) {
  /** @param {string[]} entry */
  const item = ([path, label, picture]) =>
    h("a", { href: `/ui/${path}`, "aria-current": path === section ? "page" : null }, icon(picture), label);
  const menu = Object.entries(MENU).map(([title, entries]) =>
    h(
      "div.menu-group",
      { role: "group", "aria-label": title },
      h("p", { "aria-hidden": true }, title),
      entries.map(item),
    ),
  );
  const name = visitor.principal === "User:ANONYMOUS" ? "Anonymous" : visitor.principal.replace(/^User:/, "");
  const footer = h(
    "div.sidebar-footer",
    {},
    h(
      "div.visitor",
      {},
      icon("user"),
      h("span", { title: visitor.principal }, name),
      visitor.has_session && h("button", { onclick: logOut }, "Log out"),
    ),
    themeSwitch(view),
    h("p", { title: `Cluster ${visitor.cluster}` }, `Node ${visitor.node} · Kasen ${visitor.version}`),
  );
  return h(
    "div.shell",
    {},
    h("button.skip", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    h("header.sidebar", {}, brand(), h("nav", { "aria-label": "Main" }, menu), footer),
    h("main", { tabindex: -1 }, page),
  );
}

/** @param {View} view */
function themeSwitch(view) {
  const { dataset } = document.documentElement;
  /** @param {string} theme */
  const choose = (theme) => {
    dataset.theme = theme;
    view.redraw();
    try {
      localStorage.setItem("kasen-theme", theme);
    } catch {
      // Without storage, the choice lasts until the next load.
    }
  };
  /** @param {string} theme */
  const choice = (theme) => {
    const [label, isChosen] = [`${words(theme)} theme`, theme === (dataset.theme ?? "system")];
    return h(
      "button",
      { title: label, "aria-label": label, "aria-pressed": isChosen, onclick: () => choose(theme) },
      icon(theme),
    );
  };
  return h("div.themes", { role: "group", "aria-label": "Theme" }, ["system", "light", "dark"].map(choice));
}
