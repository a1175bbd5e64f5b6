// Fields with their labels.

import { h } from "../dom.js";

/** @import { Child, Properties } from "../dom.js" */
/** @typedef {Record<string, string>} Values A form's fields, by name. */

let hints = 0;

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  const id = hint ? `hint-${++hints}` : null;
  if (id) control.setAttribute("aria-describedby", id);
  return h(
    "div.field",
    { key: label },
    h("label", {}, h("span", {}, label), control),
    hint && h("small", { id }, hint),
  );
}

/** @param {string} name @param {Properties} [properties] */
export function input(name, properties) {
  return h("input", { name, autocomplete: "off", spellcheck: "false", autocapitalize: "off", ...properties });
}

/** @param {string} name @param {string} text @param {Properties} [properties] */
export function textArea(name, text, properties) {
  return h("textarea", { name, rows: 4, spellcheck: "false", ...properties }, text);
}

/** @param {string} name @param {(string | [string, string])[]} options Values, or values with labels. @param {string} [chosen] @param {Properties} [properties] */
export function select(name, options, chosen, properties) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  // The key makes a new choice in the address replace the reader's own.
  return h(
    "select",
    { name, ...properties },
    pairs.map(([value, label]) =>
      h("option", { key: `${value === chosen} ${value}`, value, selected: value === chosen }, label),
    ),
  );
}

/** @param {string} name @param {Child} label @param {Properties} [properties] */
export function checkbox(name, label, properties) {
  return h("label.checkbox", {}, h("input", { type: "checkbox", name, ...properties }), label);
}

/** @param {Child[]} fields */
export const fieldRow = (...fields) => h("div.field-row", {}, fields);

/** @param {HTMLFormElement} form @returns {Values} */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** Reads lines of `key=value`. @param {string} text @returns {[string, string][]} */
export function pairsOf(text) {
  return text.split(/\r?\n/).flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Line ${index + 1} is not of the form key=value.`);
    return [[line.slice(0, at).trim(), line.slice(at + 1).trim()]];
  });
}

/** @param {string | undefined} text */
export const optionalNumber = (text) => (text ? Number(text) : undefined);
