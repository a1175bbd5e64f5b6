// What all pages share: the menu, themes, the keyboard, and the states without content.

import assert from "node:assert/strict";

import { bare, eventually, open } from "./nodes.js";

/** @type {import("./run.js").Checks} */
export const checks = {
  async "every page of the menu loads, with a label on each control"(tab) {
    await tab.open(open, "/");
    await tab.named("img", /^Throughput/).waitFor();
    for (const name of await tab.named("navigation", "Main").getByRole("link").allInnerTexts()) {
      await tab.follow(name);
      await tab.page.getByRole("heading", { name, level: 1 }).waitFor();
      await eventually(`${name} to load`, async () => (await tab.page.getByText("Loading…").count()) === 0);
      const outline = await tab.page.locator("body").ariaSnapshot();
      assert.doesNotMatch(outline, /could not be loaded|Not found|undefined|NaN/);
      assert.doesNotMatch(outline, /- (button|link|textbox|searchbox|combobox|checkbox|img)(:| \[|$)/m);
    }
  },

  async "the theme follows the system until one is chosen"(tab) {
    const background = () => tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await tab.open(open, "/ui/mirrors");
    const light = await background();
    await tab.page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await tab.press("Light theme");
    await tab.page.reload();
    assert.equal(await background(), light);
  },

  async "the keyboard alone finds a topic, and writes and opens a record"(tab) {
    const { keyboard } = tab.page;
    /** @param {import("playwright-core").Locator} control */
    const hasFocus = (control) =>
      control.evaluate((it) => it.matches(":focus-visible") && getComputedStyle(it).outlineStyle !== "none");
    /** @param {import("playwright-core").Locator} control */
    const activate = async (control) => {
      for (let presses = 0; !(await hasFocus(control)); presses++) {
        assert.ok(presses < 60, `Tab does not reach ${control}`);
        await keyboard.press("Tab");
      }
      await keyboard.press("Enter");
    };
    open.seed("keys", []);
    await tab.open(open, "/ui/mirrors");
    await activate(tab.named("link", "Topics"));
    await tab.named("searchbox", "Search topics").waitFor();
    await keyboard.type("/keys");
    await activate(tab.named("link", "keys"));
    await activate(tab.named("link", "Records"));
    assert.ok(await hasFocus(tab.named("link", "Records")));

    await activate(tab.named("button", "Produce"));
    await keyboard.press("Escape");
    assert.ok(await hasFocus(tab.named("button", "Produce")));
    await keyboard.press("Enter");
    await keyboard.type("typed\n");
    const record = tab.named("button", "Open offset 0 of partition 0");
    await activate(record);
    await tab.named("complementary", "Record").getByText("typed").waitFor();
    await keyboard.press("Escape");
    await tab.named("complementary", "Record").waitFor({ state: "detached" });
    assert.ok(await hasFocus(record));
  },

  async "a service that is off, and a page that does not exist, say so"(tab) {
    for (const path of ["schemas", "sql", "connectors"]) {
      await tab.open(bare, `/ui/${path}`);
      await tab.see("This service is off");
    }
    await tab.follow("ACLs");
    await tab.see("Everybody may do everything");
    await tab.open(bare, "/ui/nowhere");
    await tab.see("There is no such page");
  },

  async "figures stay through an outage, and are marked as old"(tab) {
    await tab.open(bare, "/ui/nodes");
    await tab.row("Online").waitFor();
    await tab.page.route("**/api/v1/nodes", (route) => route.fulfill({ status: 503 }));
    await tab.see("out of date");
    await tab.row("Online").waitFor();
    await tab.page.unrouteAll();
    await tab.page.getByText("out of date").waitFor({ state: "detached" });
  },
};
