// One subject: its versions, and what changed between two of them.

import { call, get, url } from "../api.js";
import { codeBlock, colouredJson, indentJson } from "../components/code.js";
import { confirmDestruction, openDialog } from "../components/dialog.js";
import { differenceBlock, differences } from "../components/difference.js";
import { field, select } from "../components/form.js";
import { loaded } from "../components/states.js";
import { badge, button, few, link, pageHeader } from "../components/widgets.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { navigate } from "../view.js";
import { registerSchema, typeOf } from "./schemas.js";

/** @import { Page, Resource, View } from "../view.js" */
/** @import { Schema } from "./schemas.js" */
/** @typedef {{ versions: number[], shown: Schema, other?: Schema }} Comparison */

const LEVELS = [
  "BACKWARD",
  "BACKWARD_TRANSITIVE",
  "FORWARD",
  "FORWARD_TRANSITIVE",
  "FULL",
  "FULL_TRANSITIVE",
  "NONE",
];

/** @param {Schema} schema */
const textOf = ({ schema, schemaType }) => (schemaType === "PROTOBUF" ? schema : indentJson(schema));

/** @type {Page} */
export function schemaPage(view) {
  const subject = view.get("subject");
  /** @type {Resource<Comparison>} */
  const answer = view.watch(() => compare(view, subject), 0);
  /** @type {Resource<{ compatibilityLevel: string }>} */
  const config = view.watch(url`/config/${subject}?defaultToGlobal=true`, 0);
  return () => {
    const [shown, level] = [answer.value?.shown, config.value?.compatibilityLevel];
    return [
      pageHeader(subject, {
        parent: ["/ui/schemas", "Schemas"],
        badges: shown && [
          badge(typeOf(shown)),
          level && badge(`Compatibility: ${words(level).toLowerCase()}`),
        ],
        actions: shown && [
          button("Delete", () => deleteSubject(subject), { look: "danger" }),
          level && button("Compatibility", () => setLevel(view, subject, level)),
          button("New version", () => registerSchema({ ...shown, schema: textOf(shown) }), {
            look: "primary",
            picture: "plus",
          }),
        ],
      }),
      loaded(answer, (it) => h("div.with-side", {}, versionList(view, it), source(view, it))),
    ];
  };
}

/** Unless the address says otherwise, the latest beside the one before it. @param {View} view @param {string} subject @returns {Promise<Comparison>} */
async function compare(view, subject) {
  const path = url`/subjects/${subject}/versions`;
  /** @type {number[]} */
  const versions = await get(path, view.signal);
  const version = Number(view.get("version")) || versions[versions.length - 1];
  const against = view.get("against") ? Number(view.get("against")) : versions.findLast((it) => it < version);
  const [shown, other] = await Promise.all(
    [version, against].map((it) => (it ? get(`${path}/${it}`, view.signal) : undefined)),
  );
  return { versions, shown, other };
}

/** @param {View} view @param {Record<string, string | number | null>} changes */
function choose(view, changes) {
  view.set(changes);
  view.refresh();
}

/** @param {View} view @param {Comparison} comparison */
function versionList(view, { versions, shown }) {
  return h(
    "nav.card.versions",
    { "aria-label": "Versions" },
    versions
      .toReversed()
      .map((version, index) =>
        h(
          "button",
          {
            key: version,
            "aria-current": version === shown.version,
            onclick: () => choose(view, { version, against: null }),
          },
          `Version ${version}`,
          index === 0 && badge("Latest"),
        ),
      ),
  );
}

/** @param {View} view @param {Comparison} comparison */
function source(view, { versions, shown, other }) {
  const lines = other && differences(textOf(other), textOf(shown));
  /** @param {string} change */
  const amount = (change) => lines?.filter((line) => line.change === change).length;
  /** @type {[string, string][]} */
  const others = versions.filter((it) => it !== shown.version).map((it) => [String(it), `Version ${it}`]);
  const picker = select("against", [["none", "Nothing"], ...others], String(other?.version ?? "none"), {
    onchange: (event) => choose(view, { against: event.target.value }),
  });
  const references =
    shown.references?.map((it) =>
      link(url`/ui/schema?subject=${it.subject}&version=${it.version}`, it.name),
    ) ?? [];
  return h(
    "section.card",
    { "aria-label": "Schema" },
    h(
      "div.card-header",
      {},
      h(
        "div.row",
        {},
        h("h2", {}, `Version ${shown.version}`),
        badge(`Id ${shown.id}`),
        lines && [
          badge(`${amount("added")} added`, "good"),
          badge(`${amount("removed")} removed`, "critical"),
        ],
      ),
      others.length > 0 && h("label.inline", {}, "Compare with", picker),
    ),
    references.length > 0 && h("p.padded", {}, h("span", {}, "Refers to ", few(references, 20))),
    lines
      ? differenceBlock(lines)
      : codeBlock(shown.schemaType === "PROTOBUF" ? shown.schema : colouredJson(textOf(shown))),
  );
}

/** @param {View} view @param {string} subject @param {string} level */
function setLevel(view, subject, level) {
  openDialog({
    title: "Compatibility",
    action: "Save",
    body: () =>
      field(
        "Level",
        select(
          "compatibility",
          LEVELS.map((it) => [it, words(it)]),
          level,
        ),
        "Backward: a new version reads what the last one wrote. Forward: the reverse. Transitive: all earlier versions count.",
      ),
    submit: async (values) => {
      await call("PUT", url`/config/${subject}`, values);
      view.refresh();
      return `Changed the compatibility of ${subject}.`;
    },
  });
}

/** @param {string} subject */
function deleteSubject(subject) {
  confirmDestruction({
    title: `Delete ${subject}?`,
    action: "Delete subject",
    consequence:
      "Producers can no longer look its versions up. Records that were written with them can still be read, by their ids.",
    submit: async () => {
      await call("DELETE", url`/subjects/${subject}`);
      navigate("/ui/schemas");
      return `Deleted ${subject}.`;
    },
  });
}
