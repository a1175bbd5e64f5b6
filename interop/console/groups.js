// Groups, and the findings about them.

import assert from "node:assert/strict";

import { lines, open } from "./nodes.js";

/** Leaves a group that has read 10 records of 30. @param {string} topic @param {string} group */
function fallBehind(topic, group) {
  open.seed(topic, lines(30, String));
  open.kasen(["group", "reset", group, "--topic", topic, "--to-offset", "10"]);
}

/** @type {import("./run.js").Checks} */
export const checks = {
  async "a finding has evidence and a remedy, and leads to its subject"(tab) {
    fallBehind("expiring", "sleeper");
    open.kasen(["topic", "alter", "expiring", "--config", "retention.ms=1000"]);
    await tab.open(open, "/ui/?findings=all");
    const finding = tab.page.getByRole("article").filter({ hasText: "sleeper" }).first();
    await finding.getByText("What to do").waitFor();
    await finding.getByRole("listitem").first().waitFor();
    await finding.getByRole("link").click();
    await tab.named("heading", "sleeper").waitFor();
    await tab.named("region", "Findings").getByText("What to do").waitFor();
    await tab.named("img", /^Lag, in records/).waitFor();
  },

  async "offsets are reset only after a preview, and a group is deleted"(tab) {
    fallBehind("invoices", "billing");
    const committed = async () => (await open.call("GET", "/api/v1/group?id=billing")).offsets[0].committed;
    await tab.open(open, "/ui/groups?q=billing");
    await tab.row("billing").getByText("20", { exact: true }).waitFor();
    await tab.follow("billing");
    await tab.see("Before retention deletes unread records");
    await tab.press("Reset offsets");
    await tab.press("Preview");
    await tab.see("Reads 10 again");
    await tab.fill({ "Move to": "An offset", Offset: "25" });
    await tab.press("Preview");
    await tab.see("Skips 15");
    assert.equal(await committed(), 10);
    await tab.submit("Reset offsets");
    await tab.named("link", "25").waitFor();

    await tab.press("Delete");
    await tab.submit("Delete group");
    await tab.page.goBack();
    await tab.see("Not found");
  },
};
