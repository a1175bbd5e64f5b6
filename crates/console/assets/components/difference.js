// The lines that differ between two texts.

import { h } from "../dom.js";
import { colouredJson } from "./code.js";

/** @typedef {{ change: "same" | "added" | "removed", text: string }} Line */

/** Beyond this many pairs of lines, the changed middle is shown as replaced whole. */
const MAX_PAIRS = 4_000_000;

/** By the longest common subsequence. @param {string} before @param {string} after @returns {Line[]} */
export function differences(before, after) {
  const [a, b] = [before.split("\n"), after.split("\n")];
  // A comma that only follows from a new last field is no change.
  const [left, right] = [a, b].map((lines) => lines.map((line) => line.replace(/,$/, "")));
  let [head, aEnd, bEnd] = [0, a.length, b.length];
  while (head < aEnd && head < bEnd && left[head] === right[head]) head++;
  while (aEnd > head && bEnd > head && left[aEnd - 1] === right[bEnd - 1])
    [aEnd, bEnd] = [aEnd - 1, bEnd - 1];

  const width = bEnd - head + 1;
  const isSmall = (aEnd - head + 1) * width <= MAX_PAIRS;
  const common = new Uint16Array(isSmall ? (aEnd - head + 1) * width : 0);
  /** @param {number} i @param {number} j */
  const at = (i, j) => (i - head) * width + j - head;
  for (let i = aEnd - 1; isSmall && i >= head; i--) {
    for (let j = bEnd - 1; j >= head; j--) {
      common[at(i, j)] =
        left[i] === right[j]
          ? common[at(i + 1, j + 1)] + 1
          : Math.max(common[at(i + 1, j)], common[at(i, j + 1)]);
    }
  }

  /** @param {string} text @returns {Line} */
  const same = (text) => ({ change: "same", text });
  const lines = b.slice(0, head).map(same);
  for (let [i, j] = [head, head]; i < aEnd || j < bEnd;) {
    if (i < aEnd && j < bEnd && left[i] === right[j]) {
      lines.push(same(b[j++]));
      i++;
    } else if (j === bEnd || (i < aEnd && (!isSmall || common[at(i + 1, j)] >= common[at(i, j + 1)]))) {
      lines.push({ change: "removed", text: a[i++] });
    } else {
      lines.push({ change: "added", text: b[j++] });
    }
  }
  return lines.concat(b.slice(bEnd).map(same));
}

/** @param {Line[]} lines */
export function differenceBlock(lines) {
  const tags = { same: "span", added: "ins", removed: "del" };
  return h(
    "pre.code.difference",
    { tabindex: 0 },
    lines.map(({ change, text }) => h(tags[change], {}, colouredJson(text), "\n")),
  );
}
