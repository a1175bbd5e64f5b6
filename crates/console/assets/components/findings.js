// What is wrong, why Kasen thinks so, and what to do.

import { h } from "../dom.js";
import { words } from "../format.js";
import { pageOf } from "../links.js";
import { icon } from "./icons.js";
import { badge, link } from "./widgets.js";

/** @import { Finding, Findings } from "../types.js" */
/** @import { View } from "../view.js" */

/** @param {Finding} finding */
export function findingCard({ kind, severity, subject, title, evidence, remedy }, hasLink = true) {
  const name = subject.type === "cluster" ? "Nodes" : `${words(subject.type)} ${subject.name}`;
  const key = `${kind} ${subject.type} ${subject.name}`;
  return h(
    "article.finding",
    { key, class: severity },
    icon(severity),
    h("div.finding-header", {}, h("h3", {}, title), badge(words(severity), severity)),
    h(
      "ul",
      { "aria-label": "Evidence" },
      evidence.map((line) => h("li", {}, withCommands(line))),
    ),
    h("p.remedy", {}, h("b", {}, "What to do"), " ", withCommands(remedy)),
    hasLink && link(pageOf[subject.type]?.(subject.name) ?? "/ui/", name, icon("arrow")),
  );
}

/** The node puts commands in backticks. @param {string} text */
function withCommands(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? h("code", {}, part) : part));
}

/** Follows the findings of one subject, or of all of a type. @param {View} view @param {string} type @param {string} [name] */
export function watchFindings(view, type, name) {
  /** @type {{ value?: Findings }} */
  const answer = view.watch("/api/v1/findings", 5000);
  const list = () =>
    answer.value?.findings.filter(
      ({ subject }) => subject.type === type && subject.name === (name ?? subject.name),
    ) ?? [];
  const render = () =>
    list().length > 0 &&
    h(
      "section.card",
      { key: `findings ${type}`, "aria-label": "Findings" },
      list().map((it) => findingCard(it, false)),
    );
  return { list, render };
}
