// The SQL editor, with the catalogue beside it and the results below.

import { ApiError, events, messageOf } from "../api.js";
import { colouredSql } from "../components/code.js";
import { confirmDestruction } from "../components/dialog.js";
import { select } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { badge, button, card, muted, notice, padded, pageHeader } from "../components/widgets.js";
import { h } from "../dom.js";
import { execute, quoted, statementsOf, stream } from "../ksql.js";
import { entity, rowTable } from "./sql-results.js";

/** @import { Field, Statement } from "../ksql.js" */
/** @import { Page, Resource, View } from "../view.js" */
/** @import { Rows } from "./sql-results.js" */
/** @typedef {{ name: string, type: string, fields: Field[] }} Source */
/** @typedef {{ stop: AbortController, isRunning: boolean, entities: any[], rows?: Rows, fault?: string }} Run */

const KEPT_ROWS = 200;
const MAX_ADDRESS_TEXT = 4000;
const REDRAW_MS = 250;

/** It outlasts a visit to another page, but not the login. */
let draft = "";
events.addEventListener("unauthorized", () => (draft = ""));

/** @type {Page} */
export function sqlPage(view) {
  /** @type {Resource<{ sourceDescriptions: Source[] }[]>} */
  const catalogue = view.watch(() => execute("SHOW STREAMS EXTENDED; SHOW TABLES EXTENDED;", view.signal), 0);
  // A link only fills the editor in. Nothing runs until the reader says so.
  const initial = (draft = view.get("sql") || draft);
  /** @type {Run | undefined} */
  let run;
  const editor = () => /** @type {HTMLTextAreaElement} */ (document.getElementById("editor"));

  /** @param {string} text */
  const setText = (text) => {
    editor().value = draft = text;
    editor().focus();
    view.redraw();
  };
  const start = () => {
    const { selectionStart, selectionEnd } = editor();
    const script = draft.slice(selectionStart, selectionEnd) || draft;
    // A connector's settings can hold a password, which must not reach the browser's history.
    view.set({ sql: script.length > MAX_ADDRESS_TEXT || /connector/i.test(script) ? null : script });
    const statements = statementsOf(script);
    const go = async () => {
      run?.stop.abort();
      run = { stop: new AbortController(), isRunning: true, entities: [] };
      perform(view, run, script, statements);
      return "Sent the statements.";
    };
    const grave = statements.filter(({ verb }) => verb === "DROP" || verb === "TERMINATE");
    if (grave.length === 0) return statements.length > 0 && go();
    confirmDestruction({
      title: "Run this?",
      action: "Run",
      submit: go,
      consequence: "What is dropped or terminated loses its state, and DELETE TOPIC deletes the records too.",
      fields: () =>
        h("pre.code", {}, colouredSql(grave.map(({ text }) => `${text.slice(0, -1).trim()};`).join("\n"))),
    });
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    start();
  };
  /** @param {{ target: HTMLTextAreaElement }} event */
  const oninput = (event) => {
    draft = event.target.value;
    view.redraw();
  };

  return () => [
    pageHeader("SQL editor", { about: "Query topics as streams and tables, in ksqlDB's dialect." }),
    h(
      "div.with-side.reversed",
      {},
      h(
        "div.stack",
        {},
        h(
          "div.card",
          {},
          // The text area is transparent, over a coloured copy that also gives it its height.
          h(
            "div.editor",
            {},
            h("pre", { "aria-hidden": true }, colouredSql(draft), "\n"),
            h(
              "textarea",
              {
                id: "editor",
                "aria-label": "SQL",
                spellcheck: "false",
                autocapitalize: "off",
                placeholder: "SELECT * FROM orders EMIT CHANGES;",
                oninput,
                onkeydown,
              },
              initial,
            ),
          ),
          h(
            "div.toolbar.below",
            {},
            h(
              "div.actions",
              {},
              button("Run", start, { look: "primary", picture: "play" }),
              run?.isRunning && button("Stop", () => run?.stop.abort(), { picture: "stop" }),
              muted("Ctrl+Enter runs all, or the selection"),
            ),
            h(
              "label.inline",
              {},
              "Read streams from",
              select(
                "from",
                [
                  ["latest", "Now"],
                  ["earliest", "The beginning"],
                ],
                view.get("from"),
                { onchange: (event) => view.set({ from: event.target.value }) },
              ),
            ),
          ),
        ),
        results(run),
      ),
      card(
        "Streams and tables",
        loaded(catalogue, (answers) =>
          sourceList(
            answers.flatMap((it) => it.sourceDescriptions),
            setText,
          ),
        ),
      ),
    ),
  ];
}

/** Runs the statements in turn, up to the first error. @param {View} view @param {Run} run @param {string} script @param {Statement[]} statements */
async function perform(view, run, script, statements) {
  const signal = AbortSignal.any([view.signal, run.stop.signal]);
  const properties = { "auto.offset.reset": view.get("from") || "latest" };
  let [session, sent, drawn] = ["", statements[0], 0];
  // Rows can come far faster than they are worth drawing.
  const timer = setInterval(() => {
    if (drawn !== (drawn = run.rows ? run.rows.total + 1 : 0)) view.redraw();
  }, REDRAW_MS);
  view.redraw();
  try {
    for (const statement of statements) {
      sent = statement;
      const { verb, text } = statement;
      if (verb === "SELECT" || verb === "PRINT") {
        for await (const { columns, row, isTombstone } of stream(
          session + text,
          signal,
          properties,
          verb === "PRINT",
        )) {
          if (columns) run.rows = { columns, kept: [], total: 0 };
          if (row && run.rows?.kept.push({ number: ++run.rows.total, row, isTombstone }) === KEPT_ROWS + 1)
            run.rows.kept.shift();
        }
      } else {
        const answers = await execute(session + text, signal, properties);
        run.entities.push(...(answers.length > 0 ? answers.slice(-1) : [{ "@type": "done", verb }]));
        // Each request is a session of its own, so these are repeated before every later statement.
        if (/^((UN)?SET|(UN)?DEFINE)$/.test(verb)) session += text;
        if (/^(CREATE|DROP|ALTER)$/.test(verb)) view.refresh();
      }
    }
  } catch (error) {
    if (!signal.aborted) run.fault = faultOf(error, script.slice(0, sent.start), session);
  }
  clearInterval(timer);
  run.isRunning = false;
  view.redraw();
}

/** The node counts lines in what it was sent, and the reader in the script. @param {unknown} error @param {string} before @param {string} session */
function faultOf(error, before, session) {
  const position = error instanceof ApiError && error.body?.position;
  if (!position) return messageOf(error);
  const line = position.line + before.split("\n").length - session.split("\n").length;
  return `Line ${line}: ${messageOf(error).replace(/^line \d+(:\d+|, column \d+):? ?/i, "")}`;
}

/** @param {Run} [run] */
function results(run) {
  if (!run)
    return card(
      "Results",
      empty(
        "sql",
        "Nothing has run yet",
        "Write a statement, or take one from a stream or table. With EMIT CHANGES, rows appear as records arrive.",
      ),
    );
  const { isRunning, entities, rows, fault } = run;
  const state = isRunning
    ? h("span.badge.state.live.good", {}, "Running")
    : badge(
        fault ? "Failed" : run.stop.signal.aborted ? "Stopped" : "Finished",
        fault ? "critical" : "plain",
      );
  return card(
    "Results",
    [entities.map(entity), fault && notice("critical", fault), rows && rowTable(rows, isRunning)],
    h("span", { role: "status" }, state),
  );
}

/** @param {Source[]} sources @param {(text: string) => void} setText */
function sourceList(sources, setText) {
  if (sources.length === 0) {
    const example =
      "CREATE STREAM orders (shop STRING KEY, cents INT)\n  WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'JSON', PARTITIONS = 3);";
    return empty(
      "topic",
      "None yet",
      "A stream gives a topic columns.",
      button("Use an example", () => setText(example)),
    );
  }
  return sources.map(({ name, type, fields }) =>
    h(
      "details.source",
      { key: name },
      h(
        "summary",
        {},
        h("span", {}, name),
        badge(type === "TABLE" ? "Table" : "Stream", type === "TABLE" ? "accent" : "plain"),
      ),
      padded(
        h(
          "dl.columns",
          {},
          fields.map((it) => [
            h("dt", {}, it.name),
            h(
              "dd",
              { title: it.sqlType },
              it.sqlType.replace(/(?<=^STRUCT<).*/s, "…>"),
              it.type === "KEY" && " KEY",
            ),
          ]),
        ),
        button("Query it", () => setText(`SELECT * FROM ${quoted(name)} EMIT CHANGES;`), {
          look: "small",
          label: `Query ${name}`,
        }),
      ),
    ),
  );
}
