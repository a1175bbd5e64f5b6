// Chromium, and a tab in it that notes all that a page must never do.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

const PATIENCE_MS = 30_000;

/** Without these, Chromium calls its maker's hosts at every start. */
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launch() {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  return chromium.launch({ executablePath: candidates.find(existsSync), args: FLAGS });
}

/** @typedef {Awaited<ReturnType<typeof newTab>>} Tab */

/** A visitor who has never been here. @param {import("playwright-core").Browser} browser */
export async function newTab(browser) {
  // The secured nodes' authority is made for the run.
  const context = await browser.newContext({
    ignoreHTTPSErrors: true,
    viewport: { width: 1440, height: 900 },
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  let origin = "";

  page.on("pageerror", (error) => faults.push(`page error: ${error.stack}`));
  page.on("console", (message) => {
    // Chromium reports violations of the policy here, and also each refusal, which some checks ask for.
    const isRefusal = /status of (4\d\d|503)/.test(message.text());
    if (message.type() === "error" && !isRefusal)
      faults.push(`${message.text()} (${message.location().url})`);
  });
  page.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) faults.push(`a request left the node: ${request.url()}`);
    if (request.resourceType() === "fetch" && !request.headers()["x-kasen-console"])
      faults.push(`a call lacks the console's header: ${request.url()}`);
  });

  /** @param {Parameters<typeof page.getByRole>[0]} role @param {string | RegExp} name */
  const named = (role, name) => page.getByRole(role, { name, exact: true });
  const dialog = page.getByRole("dialog");
  return {
    page,
    faults,
    named,
    dialog,
    /** @param {{ url: string }} node @param {string} path */
    open(node, path) {
      origin = node.url;
      return page.goto(node.url + path);
    },
    /** Waits for the text. @param {string | RegExp} text */
    see: (text) => page.getByText(text).first().waitFor(),
    /** @param {string} name */
    press: (name) => named("button", name).click(),
    /** @param {string} name */
    follow: (name) => named("link", name).first().click(),
    /** @param {string | RegExp} text */
    row: (text) => page.locator("tbody tr").filter({ hasText: text }),
    /** Fills fields in by their labels, in the dialog if one is open. @param {Record<string, string>} fields */
    async fill(fields) {
      const scope = (await dialog.count()) > 0 ? dialog : page;
      for (const [name, value] of Object.entries(fields)) {
        const choice = scope.getByRole("combobox", { name, exact: true });
        const typed = scope
          .getByLabel(name, { exact: true })
          .or(scope.getByRole("textbox", { name, exact: true }));
        await ((await choice.count()) > 0 ? choice.selectOption({ label: value }) : typed.fill(value));
      }
    },
    /** Fills the dialog in, presses its button, and waits until it has closed. @param {string} action @param {Record<string, string>} fields */
    async submit(action, fields = {}) {
      await dialog.waitFor();
      await this.fill(fields);
      await dialog.getByRole("button", { name: action, exact: true }).click();
      await dialog.waitFor({ state: "detached" });
    },
  };
}
