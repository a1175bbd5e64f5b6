// The answers of statements, and the rows of queries.

import { codeBlock, colouredJson } from "../components/code.js";
import { empty } from "../components/states.js";
import { grid, plainTable } from "../components/table.js";
import { muted, notice } from "../components/widgets.js";
import { h } from "../dom.js";
import { plural, words } from "../format.js";

/** @import { Field } from "../ksql.js" */
/** @typedef {{ columns: string[], total: number, kept: { number: number, row: unknown[], isTombstone?: boolean }[] }} Rows */

const MAX_LISTED = 1000;

/** @param {unknown} value */
function cell(value) {
  if (value === null || value === undefined) return muted("null");
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** The newest row comes first, where the eye is. @param {Rows} rows @param {boolean} isRunning */
export function rowTable({ columns, total, kept }, isRunning) {
  const lines = kept.toReversed().map(({ number, row, isTombstone }) =>
    h(
      "tr",
      { key: number, class: isTombstone && "deleted" },
      h("td.number.muted", {}, isTombstone && "deleted ", number),
      row.map((value) => h("td.mono", {}, cell(value))),
    ),
  );
  const headings = ["Row", ...columns].map((name, index) =>
    h("th", { scope: "col", class: index === 0 && "number" }, name),
  );
  return h(
    "div.rows",
    {},
    grid("rows", headings, lines),
    total === 0 &&
      empty(
        "topic",
        isRunning ? "Waiting for rows" : "No rows",
        isRunning && "To see earlier records too, read streams from the beginning.",
      ),
    h(
      "div.table-footer",
      {},
      h(
        "span",
        {},
        plural(total, "row"),
        total > kept.length && `, of which the last ${kept.length} are shown`,
      ),
    ),
  );
}

/** @param {Field[]} fields */
export function fieldTable(fields) {
  return plainTable("Columns", fields, [
    { title: "Column", value: (it) => it.name, look: "mono" },
    { title: "Type", value: (it) => [it.sqlType, it.type].join(" "), look: "mono wrap" },
  ]);
}

/** One answer of `/ksql`, whose fields depend on its type. @param {any} answer */
export function entity(answer) {
  const { "@type": type, commandStatus, message, sourceDescription, queryDescription } = answer;
  if (type === "done") return notice("good", `${answer.verb} is done.`);
  if (commandStatus) return notice("good", commandStatus.message);
  if (message) return notice("warning", message);
  if (sourceDescription) return fieldTable(sourceDescription.fields);
  if (queryDescription) return codeBlock(queryDescription.executionPlan);

  const list = Object.entries(answer).find(([key, value]) => Array.isArray(value) && key !== "warnings")?.[1];
  if (!Array.isArray(list) || type === "describe_function" || type === "connector_description") {
    return codeBlock(colouredJson(JSON.stringify(answer, null, 2)));
  }
  if (list.length === 0) return empty("search", "There are none");
  const columns = Object.keys(list[0]).map((key) => ({
    title: words(key),
    cell: (/** @type {any} */ row) => cell(row[key]),
    look: "mono",
  }));
  return h(
    "div.rows",
    {},
    plainTable(words(type), list.slice(0, MAX_LISTED), columns),
    list.length > MAX_LISTED &&
      h("div.table-footer", {}, h("span", {}, `The first ${MAX_LISTED} of ${list.length}`)),
  );
}
