// Statements and queries, by ksqlDB's routes.

import { ApiError, call, request } from "./api.js";
import { SQL_TOKENS } from "./components/code.js";

/** @typedef {{ text: string, start: number, verb: string }} Statement `start` is its place in the script. */
/** @typedef {{ name: string, sqlType: string, type?: string }} Field */
/** @typedef {{ columns?: string[], row?: unknown[], isTombstone?: boolean }} Item */

/** Semicolons in strings, names and comments end nothing. @param {string} script @returns {Statement[]} */
export function statementsOf(script) {
  const ends = [...script.matchAll(SQL_TOKENS)].filter((it) => it.groups?.end).map((it) => it.index);
  return [...ends, script.length].flatMap((end, index) => {
    const start = index === 0 ? 0 : ends[index - 1] + 1;
    const text = script.slice(start, end);
    const bare = text.replace(SQL_TOKENS, (token) => (/^(--|\/\*)/.test(token) ? " " : token)).trim();
    return bare ? [{ text: `${text}\n;`, start, verb: bare.split(/\W/)[0].toUpperCase() }] : [];
  });
}

/** A name as SQL must have it. @param {string} name */
export const quoted = (name) =>
  /^[A-Z][A-Z0-9]*(_[A-Z0-9]+)+$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``;

/** @param {string} ksql @param {AbortSignal} [signal] @param {Record<string, string>} [streamsProperties] @returns {Promise<any[]>} */
export function execute(ksql, signal, streamsProperties) {
  return call("POST", "/ksql", { ksql, streamsProperties }, signal);
}

/**
 * The header and the rows of a SELECT or a PRINT, as they come. Aborting ends the query on the node.
 * @param {string} ksql @param {AbortSignal} signal @param {Record<string, string>} streamsProperties @param {boolean} isPrint
 * @returns {AsyncGenerator<Item>}
 */
export async function* stream(ksql, signal, streamsProperties, isPrint) {
  const { body } = await request("POST", "/query", { ksql, streamsProperties }, signal);
  if (!body) return;
  if (isPrint) yield { columns: ["Record"] };
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    // The line break comes before the next row, so the last one is often whole without it.
    if (!isPrint && parse(rest)) [lines[lines.length], rest] = [rest, ""];
    for (const line of lines) {
      const { header, row, errorMessage } =
        (isPrint ? { row: line.trim() && { columns: [line] } } : parse(line)) ?? {};
      if (errorMessage) throw new ApiError(400, errorMessage.message, errorMessage);
      if (header) yield { columns: header.columnNames };
      if (row) yield { row: row.columns, isTombstone: row.tombstone };
    }
  }
}

/** One item of the answer's array, if the line has a whole one. @param {string} line */
function parse(line) {
  try {
    return JSON.parse(line.slice(line.indexOf("{"), line.lastIndexOf("}") + 1), keepDigits);
  } catch {
    return undefined;
  }
}

/** A BIGINT or a DECIMAL can have more digits than a number holds. @param {string} _ @param {unknown} value @param {{ source?: string }} [context] */
function keepDigits(_, value, context) {
  const isChanged = typeof value === "number" && context?.source && context.source !== String(value);
  return isChanged ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
}
