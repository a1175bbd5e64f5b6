// A list with search, sorting and pages, all kept in the address. Only one page is ever in the document.

import { h } from "../dom.js";
import { count } from "../format.js";
import { pageOf } from "../links.js";
import { checkbox } from "./form.js";
import { icon } from "./icons.js";
import { empty } from "./states.js";
import { button, link } from "./widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { View } from "../view.js" */

/**
 * `value` makes a column sortable, and is shown unless there is a `cell`.
 * @template T
 * @typedef {{ title: string, value?: (row: T) => string | number | null, cell?: (row: T) => Child, look?: string }} Column
 */

const PAGE_SIZE = 50;
const collator = new Intl.Collator("en", { numeric: true });

/** @template T @param {string} title @param {(row: T) => number | null} value @param {(figure: number | null, row: T) => Child} format @returns {Column<T>} */
export function figureColumn(title, value, format = count) {
  return { title, value, cell: (row) => format(value(row), row), look: "number" };
}

/** Names that lead to their pages. @template T @param {string} title @param {(row: T) => string} name @param {(name: string) => string} page @returns {Column<T>} */
export function nameColumn(title, name, page) {
  return { title, value: name, cell: (row) => link(page(name(row)), name(row)), look: "name" };
}

/** Sorting by the topic also puts its partitions in order. @type {Column<{ topic: string, partition: number }>[]} */
export const partitionColumns = [
  { ...nameColumn("Topic", (it) => it.topic, pageOf.topic), value: (it) => `${it.topic} ${it.partition}` },
  figureColumn("Partition", (it) => it.partition),
];

/**
 * @template T
 * @param {View} view
 * @param {T[]} rows
 * @param {{ name: string, columns: Column<T>[], key: (row: T) => string | number, search?: (row: T) => string,
 *   sort?: string, prefix?: string, tools?: Child, none?: Child }} options `name` is the plural of what is
 *   listed. `sort` is the first order: a column's title, after `-` for descending. `prefix` keeps the
 *   parameters of two lists on one page apart.
 */
export function table(view, rows, { name, columns, key, search, sort = "", prefix = "", tools, none }) {
  /** @param {string} parameter @param {string | number} value */
  const set = (parameter, value) => view.set({ [`${prefix}page`]: null, [prefix + parameter]: value });
  const [wanted, order] = [view.get(`${prefix}q`), view.get(`${prefix}sort`) || sort];
  const needle = wanted.trim().toLowerCase();
  const found = rows.filter((row) => !search || search(row).toLowerCase().includes(needle));
  const sign = order.startsWith("-") ? -1 : 1;
  const sorted = columns.find((column) => column.title === order.replace(/^-/, ""));
  const valueOf = sorted?.value;
  if (valueOf) found.sort((a, b) => compare(valueOf(a), valueOf(b), sign));
  const pages = Math.ceil(found.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pages, parseInt(view.get(`${prefix}page`)) || 1));
  const first = (page - 1) * PAGE_SIZE;
  const shown = found.slice(first, first + PAGE_SIZE);

  /** @param {Column<T>} column */
  const heading = (column) => {
    const isNextDescending = column === sorted ? sign > 0 : column.look === "number";
    const onclick = () => set("sort", (isNextDescending ? "-" : "") + column.title);
    const direction = column === sorted ? (sign > 0 ? "ascending" : "descending") : null;
    return h(
      "th",
      { scope: "col", class: column.look, "aria-sort": direction },
      column.value ? h("button", { onclick }, column.title) : h("span", {}, column.title),
    );
  };
  const finder = search && rows.length > 0 && searchBox(`Search ${name}`, wanted, (text) => set("q", text));
  const pager =
    pages > 1 &&
    h(
      "div.table-footer",
      {},
      h("span", {}, `${count(first + 1)}–${count(first + shown.length)} of ${count(found.length)} ${name}`),
      button("Previous", () => set("page", page - 1), { disabled: page === 1 }),
      button("Next", () => set("page", page + 1), { disabled: page === pages }),
    );
  const nothing = () =>
    rows.length > 0
      ? empty("search", `No ${name} match`, "Try a shorter search.")
      : (none ?? empty("search", `No ${name}`));
  return h(
    "div.list",
    { key: name },
    (finder || tools) && h("div.toolbar", {}, finder, tools),
    shown.length > 0
      ? grid(
          name,
          columns.map(heading),
          shown.map((row) => line(columns, row, key(row))),
        )
      : nothing(),
    pager,
  );
}

/** For a few rows that need no address. @template T @param {string} name @param {T[]} rows @param {Column<T>[]} columns */
export function plainTable(name, rows, columns) {
  const headings = columns.map(({ title, look }) =>
    h("th", { scope: "col", class: look }, h("span", {}, title)),
  );
  return grid(
    name,
    headings,
    rows.map((row, index) => line(columns, row, index)),
  );
}

/** @param {string} name @param {Child} headings @param {Child} lines */
export function grid(name, headings, lines) {
  return h(
    "div.scroller",
    {},
    h("table", { "aria-label": name }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, lines)),
  );
}

/** @template T @param {Column<T>[]} columns @param {T} row @param {string | number} key */
function line(columns, row, key) {
  return h(
    "tr",
    { key },
    columns.map(({ cell, value, look }) => h("td", { class: look }, (cell ?? value)?.(row))),
  );
}

/** Unknown values come last in both directions. @param {string | number | null} a @param {string | number | null} b @param {number} sign */
function compare(a, b, sign) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return (
    sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)))
  );
}

/** Shows or hides what Kasen and its services keep for themselves. @param {View} view @param {number} amount */
export function internalSwitch(view, amount) {
  const isOn = Boolean(view.get("internal"));
  const onchange = () => view.set({ internal: isOn ? null : 1, page: null });
  return amount > 0 && checkbox("internal", `Show ${count(amount)} internal`, { checked: isOn, onchange });
}

/** @param {string} label @param {string} value @param {(text: string) => void} change */
export function searchBox(label, value, change) {
  return h(
    "label.search",
    {},
    icon("search"),
    h("input", {
      type: "search",
      value,
      placeholder: label,
      "aria-label": label,
      oninput: (event) => change(event.target.value),
    }),
  );
}
