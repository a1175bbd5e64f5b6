// The small parts that pages are made of.

import { h } from "../dom.js";
import { words } from "../format.js";
import { icon } from "./icons.js";

/** @import { Child, Handler } from "../dom.js" */
/** @typedef {"good" | "warning" | "critical" | "accent" | "plain"} Tone */

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => h("a", { href }, children);

/** @param {Child[]} children */
export const muted = (...children) => h("span.muted", {}, children);

/**
 * @param {string} text @param {Handler} onclick
 * @param {{ look?: string, picture?: string, label?: string, disabled?: boolean }} options `label` is for a
 *   button that many rows have, and names its row.
 */
export function button(text, onclick, { look = "", picture, label, disabled } = {}) {
  return h(
    "button.button",
    { type: "button", class: look, onclick, disabled, "aria-label": label },
    picture && icon(picture),
    text,
  );
}

/** @param {string} title @param {{ about?: Child, parent?: [string, string], badges?: Child, actions?: Child }} parts */
export function pageHeader(title, { about, parent, badges, actions } = {}) {
  return h(
    "div.page-header",
    {},
    h(
      "div.page-title",
      {},
      parent && h("p.parent", {}, link(...parent), " /"),
      h("div.row", {}, h("h1", {}, title), badges),
      about && h("p.muted", {}, about),
    ),
    h("div.actions", {}, actions),
  );
}

/** @param {string} title @param {Child} body @param {Child} [aside] */
export function card(title, body, aside) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h("div.card-header", {}, h("h2", {}, title), aside),
    body,
  );
}

/** @param {Child[]} children */
export const padded = (...children) => h("div.padded", {}, children);

/** @param {{ label: string, value: Child, note?: Child, tone?: Tone | false }[]} figures */
export function stats(figures) {
  return h(
    "dl.stats",
    {},
    figures.map(({ label, value, note, tone }) =>
      h(
        "div",
        { key: label, class: tone },
        h("dt", {}, label),
        h("dd.figure", {}, value),
        note && h("dd.note", {}, note),
      ),
    ),
  );
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);

/** For the states of groups, tasks, queries and mirrors. @param {string} state @returns {Tone} */
export function toneOf(state) {
  if (/^(stable|running|copying|promoted|online)$/i.test(state)) return "good";
  if (/fail|error|dead|diverged|offline|fenced/i.test(state)) return "critical";
  return /^(empty|paused|stopped)$/i.test(state) ? "plain" : "warning";
}

/** @param {string} state */
export const stateBadge = (state, tone = toneOf(state)) =>
  h("span.badge.state", { class: tone }, words(state));

/** A figure with a bar for its share. @param {Child} text @param {number} share @param {Tone} tone */
export function meter(text, share, tone = "accent") {
  const width = `${Math.min(1, share || 0) * 100}%`;
  return h(
    "span.meter",
    { class: tone },
    h("span.track", {}, h("span", { style: { width } })),
    h("span.amount", {}, text),
  );
}

/** @param {Tone} tone @param {Child[]} children */
export function notice(tone, ...children) {
  const picture = icon(tone === "good" || tone === "critical" ? tone : "warning");
  return h(
    "div.notice",
    { class: tone, role: tone === "critical" ? "alert" : null },
    picture,
    h("div", {}, children),
  );
}

/** @param {{ label: string, href: string, isCurrent: boolean }[]} entries */
export function tabs(entries) {
  return h(
    "nav.tabs",
    { "aria-label": "Sections" },
    entries.map(({ label, href, isCurrent }) =>
      h("a", { href, "aria-current": isCurrent ? "page" : null }, label),
    ),
  );
}

/** The first few, and how many more there are. @param {Child[]} items */
export function few(items, shown = 3) {
  const rest = items.length - shown;
  return [
    items.slice(0, shown).map((item, index) => [index > 0 && ", ", item]),
    rest > 0 && muted(` and ${rest} more`),
  ];
}
