// Starts the console: finds out who the visitor is, and shows the page that the address names.

import { ApiError, call, events, get } from "./api.js";
import { attempt } from "./components/dialog.js";
import { shell } from "./components/shell.js";
import { empty, failure } from "./components/states.js";
import { button, link } from "./components/widgets.js";
import { h, patch } from "./dom.js";
import { loginPage } from "./pages/login.js";
import { ROUTES, SERVICE_ROUTES } from "./routes.js";
import { View, navigate, recent } from "./view.js";

/** @import { Visitor } from "./types.js" */
/** @import { Page } from "./view.js" */

const root = /** @type {HTMLElement} */ (document.getElementById("console"));

/** @type {{ visitor: Visitor, paths: Record<string, unknown> } | undefined} */
let session;
/** @type {View | undefined} */
let current;

async function start() {
  leave();
  try {
    const [visitor, { paths }] = await Promise.all([get("/api/v1/whoami"), get("/api/v1/openapi.json")]);
    session = { visitor, paths };
    showPage();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) mount([], loginPage(start));
    else mount([], () => () => h("main.alone", {}, failure(error), button("Try again", start)));
  }
}

/** Nothing of one user's stays for the next. */
function leave() {
  session = undefined;
  current?.close();
  recent.clear();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {string[]} parts @param {Page} page */
function mount(parts, page) {
  current?.close();
  const draw = () => {
    patch(root, render());
    const heading = root.querySelector("h1")?.textContent;
    document.title = heading ? `${heading} · Kasen` : "Kasen";
  };
  current = new View(parts, draw);
  const render = page(current);
  draw();
}

function showPage() {
  if (!session) return;
  const { visitor, paths } = session;
  const path = location.pathname.replace(/^\/(ui\b\/?)?|\/$/g, "");
  const route = ROUTES.find((it) => it.path.test(path));
  const isOff = route?.service && !(SERVICE_ROUTES[route.service] in paths);
  const page = isOff ? serviceOff(String(route.service)) : (route?.page ?? notFound);
  const parts = route?.path.exec(path)?.slice(1) ?? [];
  const logOut = () => attempt(() => call("DELETE", "/api/v1/session").then(start));
  mount(parts, (view) => {
    const render = page(view);
    // The tabs of one thing share their elements, so the focus stays on the tab.
    const key = [route?.path, parts[0], ...["id", "name", "subject"].map((name) => view.get(name))].join();
    return () => shell({ view, visitor, section: route?.section, logOut }, h("div.page", { key }, render()));
  });
}

/** @type {Page} */
const notFound = () => () => empty("search", "There is no such page", link("/ui/", "Go to the overview"));

/** @param {string} service @returns {Page} */
const serviceOff = (service) => () => () =>
  empty("power", "This service is off", [
    "Add ",
    h("code", {}, service),
    " to ",
    h("code", {}, "services"),
    " in this node's settings and restart it, or open the console of a node that runs it.",
  ]);

events.addEventListener("unauthorized", () => {
  if (!session) return;
  leave();
  mount([], loginPage(start));
});

addEventListener("popstate", () => {
  const before = root.querySelector(".page");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  getSelection()?.removeAllRanges();
  showPage();
  if (root.querySelector(".page") === before) return;
  scrollTo(0, 0);
  // As after a page load, the keyboard and screen readers begin at the new content.
  root.querySelector("main")?.focus({ preventScroll: true });
});

document.addEventListener("click", (event) => {
  const address = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  const wantsNewTab = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!address || !address.startsWith("/ui/") || wantsNewTab) return;
  event.preventDefault();
  navigate(address);
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = root.querySelector("input[type=search]");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});

start();
