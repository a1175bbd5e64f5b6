// Topics and the record browser.

import assert from "node:assert/strict";

import { lines, open } from "./nodes.js";

/** @type {import("./run.js").Checks} */
export const checks = {
  async "a topic is created, changed and grown, and deleted only by its name"(tab) {
    await tab.open(open, "/ui/topics");
    await tab.press("New topic");
    await tab.submit("Create topic", {
      Name: "lifecycle",
      Partitions: "2",
      Settings: "retention.ms=7200000",
    });
    await tab.press("Add partitions");
    await tab.submit("Add partitions", { "New number of partitions": "3" });
    await tab.named("link", "Records of partition 2").waitFor();

    await tab.follow("Settings");
    await tab.row("7200000").getByText("2 h").waitFor();
    await tab.press("Edit retention.ms");
    await tab.submit("Save", { Value: "10800000" });
    await tab.row("10800000").getByText("This topic").waitFor();

    await tab.press("Delete");
    await tab.fill({ "Type lifecycle to confirm": "another" });
    await tab.press("Delete topic");
    await tab.see("Nothing was changed");
    await open.call("GET", "/api/v1/topics/lifecycle");
    await tab.submit("Delete topic", { "Type lifecycle to confirm": "lifecycle" });
    await tab.page.goBack();
    await tab.see("Not found");
  },

  async "a list's search, order and page are in its address"(tab) {
    await Promise.all(
      lines(60, (it) => `many-${it}`).map((name) => open.call("POST", "/api/v1/topics", { name })),
    );
    await tab.open(open, "/ui/topics");
    await tab.fill({ "Search topics": "many-" });
    await tab.press("Name");
    await tab.press("Next");
    await tab.page.reload();
    await tab.see("51–60 of 60 topics");
    assert.deepEqual(
      await tab.page.locator("tbody a").allInnerTexts(),
      lines(10, (it) => `many-${9 - it}`),
    );
  },

  async "records are found by offset, time and text"(tab) {
    open.seed(
      "seek",
      lines(120, (it) => `line ${it}.`),
    );
    const first = tab.page.locator("tbody tr").first();
    await tab.open(open, "/ui/topics/seek/records");
    await first.getByText("line 119.").waitFor();

    await tab.fill({ "Start at": "An offset", Offset: "30" });
    await tab.press("Show");
    await first.getByText("line 30.").waitFor();
    await tab.press("Later records");
    await first.getByText("line 80.").waitFor();
    await tab.page.goBack();
    await first.getByText("line 30.").waitFor();

    await tab.fill({ "Start at": "A time", "Local time": "2001-01-01T00:00" });
    await tab.press("Show");
    await first.getByText("line 0.").waitFor();
    await tab.fill({ Contains: "line 77." });
    await tab.press("Show");
    await first.getByText("line 77.").click();
    await tab.page.reload();
    await tab.named("link", "Partition 0, offset 77").waitFor();
  },

  async "a live tail shows new records, and keeps the focus and the selection"(tab) {
    open.seed("tail", ["earlier"]);
    await tab.open(open, "/ui/topics/tail/records");
    await tab.press("Live tail");
    await tab.named("button", "Hold").waitFor();
    await tab.named("button", "Open offset 0 of partition 0").focus();
    await tab.page.getByText("earlier").evaluate((cell) => getSelection()?.selectAllChildren(cell));
    open.kasen(["produce", "tail"], "later\n");
    await tab.page.locator("tbody tr").first().getByText("later").waitFor();
    assert.deepEqual(
      await tab.page.evaluate(() => [String(getSelection()), document.activeElement?.ariaLabel]),
      ["earlier", "Open offset 0 of partition 0"],
    );
  },

  async "a record is encoded and decoded by its schema, with all its digits"(tab) {
    const schema = JSON.stringify({
      type: "record",
      name: "Payment",
      fields: [{ name: "cents", type: "long" }],
    });
    await open.call("POST", "/subjects/payments-value/versions", { schema });
    open.seed("payments", []);
    await tab.open(open, "/ui/topics/payments/records");
    await tab.see("No records here");
    await tab.press("Produce");
    await tab.submit("Send", {
      Key: "kyoto",
      Value: '{"cents": 9007199254740993}',
      "Value format": "JSON, encoded by its schema",
      Headers: "trace=abc",
    });
    await tab.row("kyoto").click();
    const record = tab.named("complementary", "Record");
    for (const text of ["Avro", '"cents": 9007199254740993', "abc"]) await record.getByText(text).waitFor();
  },

  async "a dead letter is sent again"(tab) {
    open.seed("letters", ["not JSON"]);
    await open.call("PUT", "/connectors/strict/config", {
      "connector.class": "file-sink",
      topics: "letters",
      file: "letters.txt",
      "value.converter": "org.apache.kafka.connect.json.JsonConverter",
      "errors.tolerance": "all",
      "errors.deadletterqueue.topic.name": "letters-dead",
    });
    await tab.open(open, "/ui/topics/letters-dead/records?live=1");
    await tab.row("Dead letter").click();
    await tab.press("Send again");
    await tab.submit("Send");
    await tab.see("Sent to letters, partition 0, at offset 1.");
  },

  async "skew names the hot key"(tab) {
    open.kasen(["topic", "create", "lopsided", "--partitions", "4"]);
    open.kasen(
      ["produce", "lopsided", "--key-separator", ":"],
      lines(1000, (it) => `${it % 4 ? "whale" : it}:x\n`).join(""),
    );
    await tab.open(open, "/ui/topics/lopsided/skew");
    await tab.see("Hot key");
    await tab.row("whale").getByText("75%").waitFor();
    await tab.fill({ "Partition counts": "17" });
    await tab.press("Simulate");
    await tab.named("table", "Simulations").getByText("17", { exact: true }).waitFor();
  },
};
