// Colours and indents JSON and SQL. It works on the text, since parsing would round large numbers.

import { h } from "../dom.js";

/** @import { Child } from "../dom.js" */

/** Each group's name is a class. */
const JSON_TOKENS =
  /(?<name>"(?:[^"\\]|\\.)*"(?=\s*:))|(?<text>"(?:[^"\\]|\\.)*"?)|(?<literal>-?\d[\d.eE+-]*|true|false|null)/g;

const KEYWORDS =
  `ADVANCE ALL ALTER AND AS ASSERT BEGINNING BETWEEN BY CASE CHANGES CONNECTOR CONNECTORS CREATE DEFINE
  DELETE DESCRIBE DISTINCT DROP ELSE EMIT END EXISTS EXPLAIN EXTENDED FINAL FROM FULL FUNCTIONS GRACE GROUP HAVING
  HOPPING IF IN INNER INSERT INTO IS JOIN KEY LEFT LIKE LIMIT NOT NULL ON OR OUTER PARTITION PAUSE PERIOD PRIMARY
  PRINT QUERIES REPLACE RESUME RIGHT SELECT SESSION SET SHOW SINK SIZE SOURCE STREAM STREAMS TABLE TABLES
  TERMINATE THEN TOPIC TOPICS TUMBLING VALUES WHEN WHERE WINDOW WITH WITHIN`.split(/\s+/);

export const SQL_TOKENS = new RegExp(
  [
    /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))/.source,
    /(?<text>'[^']*'?)|(?<name>`[^`]*`?|"[^"]*"?)|(?<literal>\b\d[\d.]*)|(?<end>;)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.join("|")})\\b)`,
  ].join("|"),
  "gi",
);

/** Beyond this, the elements would make the page slow. */
const MAX_COLOURED = 50_000;

/** @param {string} text @param {RegExp} tokens @returns {Child} */
function coloured(text, tokens) {
  if (text.length > MAX_COLOURED) return text;
  let end = 0;
  const parts = [...text.matchAll(tokens)].map((match) => {
    const before = text.slice(end, match.index);
    const kind = Object.entries(match.groups ?? {}).find(([, found]) => found)?.[0];
    end = match.index + match[0].length;
    return [before, h("span.token", { class: kind }, match[0])];
  });
  return [parts, text.slice(end)];
}

/** @param {string} text */
export const colouredJson = (text) => coloured(text, JSON_TOKENS);

/** @param {string} text */
export const colouredSql = (text) => coloured(text, SQL_TOKENS);

/** @param {string} text JSON, perhaps cut short. */
export function indentJson(text) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 40)))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + newLine());
    if (token === "}" || token === "]") return (depth--, newLine() + token);
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : /^\s/.test(token) ? "" : token;
  });
}

/** @param {Child} content */
export const codeBlock = (content) => h("pre.code", { tabindex: 0 }, content);
