// The persistent queries, and one of them with its plan.

import { codeBlock, colouredSql } from "../components/code.js";
import { attempt, confirmDestruction } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { empty, loaded } from "../components/states.js";
import { nameColumn, table } from "../components/table.js";
import { button, card, facts, link, notice, padded, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { execute, quoted } from "../ksql.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";
import { fieldTable } from "./sql-results.js";

/** @import { Field } from "../ksql.js" */
/** @import { Page, Resource } from "../view.js" */
/** @typedef {{ id: string, state: string, queryType: string, queryString: string, sinkKafkaTopics: string[] }} Summary */
/**
 * @typedef {{ state: string, statementText: string, executionPlan: string, sources: string[], sinks: string[],
 *   fields: Field[], consumerGroupId: string, owner: string, queryErrors: { errorMessage: string }[] }} Description
 */

/** @type {Page} */
export function queriesPage(view) {
  /** @type {Resource<{ queries: Summary[] }[]>} */
  const answer = view.watch(() => execute("SHOW QUERIES;", view.signal));
  return () => [
    pageHeader("Queries", {
      about: "SQL that runs on the nodes until you end it, and writes its results to a topic.",
    }),
    loaded(answer, ([{ queries }]) =>
      h(
        "div.card",
        {},
        table(
          view,
          queries.filter((it) => it.queryType === "PERSISTENT"),
          {
            name: "queries",
            key: (it) => it.id,
            search: (it) => `${it.id} ${it.queryString}`,
            sort: "Query",
            none: empty("query", "No queries are running", [
              "Start one with CREATE STREAM … AS SELECT in the ",
              link("/ui/sql", "SQL editor"),
              ".",
            ]),
            columns: [
              nameColumn("Query", (it) => it.id, pageOf.query),
              { title: "State", value: (it) => it.state, cell: (it) => stateBadge(it.state) },
              {
                title: "Writes to",
                cell: (it) => it.sinkKafkaTopics.map((topic) => link(pageOf.topic(topic), topic)),
              },
              { title: "Statement", cell: (it) => colouredSql(it.queryString.slice(0, 300)), look: "value" },
            ],
          },
        ),
      ),
    ),
  ];
}

/** @type {Page} */
export function queryPage(view) {
  const id = view.get("id");
  /** @type {Resource<{ queryDescription: Description }[]>} */
  const answer = view.watch(() => execute(`EXPLAIN ${quoted(id)};`, view.signal));
  const findings = watchFindings(view, "query", id);
  /** @param {string} label @param {string} done */
  const control = (label, done) =>
    button(label, () =>
      attempt(() => execute(`${label} ${quoted(id)};`).then(() => view.refresh()), `${done} ${id}.`),
    );
  return () => {
    const state = answer.value?.[0].queryDescription.state;
    return [
      pageHeader(id, {
        parent: ["/ui/queries", "Queries"],
        badges: state && stateBadge(state),
        actions: state && [
          button("Terminate", () => terminate(id), { look: "danger" }),
          state === "PAUSED" ? control("Resume", "Resumed") : control("Pause", "Paused"),
        ],
      }),
      loaded(answer, ([{ queryDescription: query }]) => [
        findings.render(),
        query.queryErrors.map((it) => notice("critical", it.errorMessage)),
        card("Statement", codeBlock(colouredSql(query.statementText))),
        h(
          "div.halves",
          {},
          card(
            "About",
            padded(
              facts([
                ["Reads", query.sources.join(", ")],
                ["Writes", query.sinks.join(", ")],
                ["Runs as", query.owner],
                ["Lag", link(pageOf.group(query.consumerGroupId), query.consumerGroupId)],
              ]),
            ),
          ),
          card("Columns", fieldTable(query.fields)),
        ),
        card("Plan", codeBlock(query.executionPlan)),
      ]),
    ];
  };
}

/** @param {string} id */
function terminate(id) {
  confirmDestruction({
    title: `Terminate ${id}?`,
    action: "Terminate query",
    consequence:
      "It ends and loses its state. The topic that it wrote stays. To keep its state, pause it instead.",
    submit: async () => {
      await execute(`TERMINATE ${quoted(id)};`);
      navigate("/ui/queries");
      return `Terminated ${id}.`;
    },
  });
}
