// What users write stays text: in pages, in addresses and in exports.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { open } from "./nodes.js";

const MARKUP = '<img src=x onerror=alert(1)><b id="planted">a&b=c#d?e%20/../f</b>';

/** @param {import("./browser.js").Tab} tab */
async function assertShownAsText(tab) {
  await tab.page.getByRole("main").getByText(MARKUP).first().waitFor();
  assert.equal(await tab.page.locator("#planted, main img").count(), 0);
}

/** @type {import("./run.js").Checks} */
export const checks = {
  async "a record that contains HTML is shown as text"(tab) {
    open.seed("markup", [JSON.stringify({ html: "<script>alert(1)</script>" })]);
    await open.call("POST", "/api/v1/topics/markup/records", {
      key: MARKUP,
      value: MARKUP,
      headers: [{ key: MARKUP, value: MARKUP }],
    });
    await tab.open(open, "/ui/topics/markup/records");
    await tab.row("<script>alert(1)</script>").waitFor();
    await tab.press("Open offset 1 of partition 0");
    assert.equal(await tab.named("complementary", "Record").getByText(MARKUP).count(), 4);
    await assertShownAsText(tab);

    await tab.follow("Skew");
    await assertShownAsText(tab);
    await tab.follow(MARKUP);
    await tab.see("1 record, newest first");
    assert.equal(await tab.named("searchbox", "Contains").inputValue(), MARKUP);

    await tab.open(open, "/ui/sql");
    await tab.fill({ SQL: "PRINT markup FROM BEGINNING LIMIT 2;" });
    await tab.press("Run");
    await assertShownAsText(tab);
  },

  async "names that contain HTML are shown as text, and survive their addresses"(tab) {
    open.seed("named", ["a record"]);
    open.kasen(["group", "reset", MARKUP, "--topic", "named", "--to-earliest"]);
    await open.call("POST", `/subjects/${encodeURIComponent(MARKUP)}/versions`, { schema: '"string"' });
    await open.call("POST", "/connectors", {
      name: MARKUP,
      config: { "connector.class": "file-sink", topics: "named", file: "named.txt" },
    });
    await open.call("POST", "/api/v1/users", { name: MARKUP, password: "secret" });

    for (const [list, proof] of [
      ["groups", "Reset offsets"],
      ["schemas", "New version"],
      ["connectors", "Restart"],
    ]) {
      await tab.open(open, `/ui/${list}`);
      await assertShownAsText(tab);
      await tab.follow(MARKUP);
      await tab.page.reload();
      await tab.named("button", proof).waitFor();
      assert.equal(await tab.page.title(), `${MARKUP} · Kasen`);
      await tab.press("Delete");
      await tab.dialog.getByText(MARKUP).waitFor();
      await assertShownAsText(tab);
    }
    for (const path of ["flow", "users"]) {
      await tab.open(open, `/ui/${path}`);
      await assertShownAsText(tab);
    }
  },

  async "a formula is exported to CSV as text"(tab) {
    open.seed("formulas", ["=SUM(A1:A9)", "@total", "passed over"]);
    await tab.open(open, "/ui/topics/formulas/records?from=oldest");
    await tab.press("Export");
    const [download] = await Promise.all([
      tab.page.waitForEvent("download"),
      tab.submit("Download", { "At most": "2" }),
    ]);
    const csv = await readFile(await download.path(), "utf8");
    assert.equal(download.suggestedFilename(), "formulas.csv");
    assert.match(csv, /'=SUM\(A1:A9\)[^]*'@total/);
    assert.doesNotMatch(csv, /(^|,)"?[=@]|passed over/m);
  },
};
