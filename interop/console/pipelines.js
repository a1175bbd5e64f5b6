// Schemas, SQL, connectors, mirrors, and the graph of them.

import assert from "node:assert/strict";

import { bare, eventually, open } from "./nodes.js";

/** @param {import("./browser.js").Tab} tab @param {string} script */
async function runSql(tab, script) {
  await tab.fill({ SQL: script });
  await tab.page.keyboard.press("Control+Enter");
}

/** @type {import("./run.js").Checks} */
export const checks = {
  async "a push query shows rows as they come, and ends when it is stopped"(tab) {
    await tab.open(open, "/ui/sql?from=earliest");
    await runSql(
      tab,
      `-- A comment; with a semicolon.
      CREATE STREAM ticks (note STRING, n BIGINT) WITH (KAFKA_TOPIC = 'ticks', VALUE_FORMAT = 'JSON', PARTITIONS = 1);
      INSERT INTO ticks VALUES ('a;b', 9007199254740993);
      SELECT * FROM ticks EMIT CHANGES;`,
    );
    await tab.row("a;b").getByText("9007199254740993").waitFor();
    open.kasen(["produce", "ticks"], '{"note": "later", "n": 2}\n');
    await tab.row("later").waitFor();
    await tab.press("Stop");
    await eventually(
      "the query to end",
      async () =>
        !JSON.stringify(await open.call("POST", "/ksql", { ksql: "SHOW QUERIES;" })).includes("ticks"),
    );

    await runSql(tab, "PRINT ticks FROM BEGINNING LIMIT 1;");
    await tab.row("rowtime").waitFor();
    await runSql(tab, "SHOW STREAMS;\nSELECT nonsense FROM ticks EMIT CHANGES;");
    await tab.row("TICKS").waitFor();
    await tab.page
      .getByRole("alert")
      .getByText(/^Line 2: .*NONSENSE/)
      .waitFor();

    await runSql(tab, "/* tidy up */ drop stream ticks;");
    await tab.dialog.getByText("Run this?").waitFor();
    await tab.press("Cancel");
    await open.call("POST", "/ksql", { ksql: "DESCRIBE ticks;" });
  },

  async "a link fills the SQL editor in, and runs nothing"(tab) {
    await tab.open(open, `/ui/sql?sql=${encodeURIComponent("CREATE TYPE planted AS INT;")}`);
    await tab.see("Nothing has run yet");
    assert.equal(await tab.named("textbox", "SQL").inputValue(), "CREATE TYPE planted AS INT;");
  },

  async "the graph leads from a source through a query to a sink, which can be paused and ended"(tab) {
    await tab.open(open, "/ui/connectors");
    await tab.press("New connector");
    await tab.submit("Create connector", {
      Name: "spring",
      Plugin: "datagen",
      Settings: '{"kafka.topic": "creek", "quickstart": "pageviews"}',
    });
    await tab.row("Running").waitFor();
    await eventually("its topic", () => open.call("GET", "/api/v1/topics/creek").catch(() => false));
    const ksql = `CREATE STREAM creek (userid STRING) WITH (KAFKA_TOPIC = 'creek', VALUE_FORMAT = 'JSON');
      CREATE STREAM river WITH (KAFKA_TOPIC = 'river') AS SELECT * FROM creek;`;
    await open.call("POST", "/ksql", { ksql });
    await open.call("PUT", "/connectors/sea/config", {
      "connector.class": "file-sink",
      topics: "river",
      file: "sea.txt",
    });

    await tab.open(open, "/ui/flow?q=spring");
    const lefts = [];
    for (const name of [/^spring/, /^creek/, /^CSAS_RIVER/, /^river/, /^sea/])
      lefts.push((await tab.named("link", name).boundingBox())?.x ?? 0);
    assert.deepEqual(
      lefts,
      [...new Set(lefts)].sort((a, b) => a - b),
    );

    await tab.named("link", /^CSAS_RIVER/).click();
    await tab.press("Pause");
    await tab.named("button", "Resume").waitFor();
    await tab.press("Terminate");
    await tab.submit("Terminate query");
    await tab.follow("Connectors");
    await tab.follow("spring");
    await tab.press("Pause");
    await tab.row("Paused").waitFor();
    await tab.press("Delete");
    await tab.submit("Delete connector");
    assert.ok(!(await open.call("GET", "/connectors")).includes("spring"));
  },

  async "a schema's versions are compared, and an incompatible one is refused"(tab) {
    /** @param {object[]} fields */
    const schema = (...fields) =>
      JSON.stringify({ type: "record", name: "Boat", fields: [{ name: "id", type: "int" }, ...fields] });
    await tab.open(open, "/ui/schemas");
    await tab.press("New schema");
    await tab.submit("Register", { Subject: "boats-value", Schema: schema() });
    await tab.press("New version");
    await tab.fill({ Schema: schema({ name: "oars", type: "int" }) });
    await tab.press("Register");
    await tab.dialog.getByRole("alert").getByText("oars").waitFor();
    await tab.submit("Register", { Schema: schema({ name: "oars", type: "int", default: 2 }) });
    await tab.page.getByRole("insertion").getByText('"oars"').waitFor();
    await tab.see("0 removed");
    await tab.press("Version 1");
    await tab.fill({ "Compare with": "Version 2" });
    await tab.page.getByRole("deletion").getByText('"oars"').waitFor();
  },

  async "a mirror is previewed, created and promoted"(tab) {
    bare.seed("upstream", ["carried"]);
    await tab.open(open, "/ui/mirrors");
    await tab.press("New mirror");
    await tab.fill({ Name: "standby", Source: bare.bootstrap, Topics: "up.*" });
    await tab.press("Preview");
    await tab.dialog.getByText("upstream").waitFor();
    await tab.submit("Create mirror");
    await tab.row("upstream").getByText("Copying").waitFor();
    await tab.press("Promote");
    await tab.submit("Promote", { "Type standby to confirm": "standby" });
    await tab.open(open, "/ui/topics/upstream/records");
    await tab.row("carried").waitFor();
  },
};
