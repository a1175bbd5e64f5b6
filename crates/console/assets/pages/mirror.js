// One mirror: each partition's lag, promotion and deletion.

import { call, url } from "../api.js";
import { confirmDestruction } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { checkbox } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, partitionColumns, table } from "../components/table.js";
import { button, card, padded, pageHeader, stats } from "../components/widgets.js";
import { h } from "../dom.js";
import { byteRate, count, duration, plural } from "../format.js";
import { navigate } from "../view.js";
import { mirrorState } from "./mirrors.js";

/** @import { Mirror } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @type {Page} */
export function mirrorPage(view) {
  const name = view.get("name");
  const path = url`/api/v1/mirrors/${name}`;
  /** @type {Resource<Mirror>} */
  const answer = view.watch(path);
  const findings = watchFindings(view, "mirror", name);
  return () => [
    pageHeader(name, {
      parent: ["/ui/mirrors", "Mirrors"],
      about: answer.value && [
        "Copies ",
        h("code", {}, answer.value.topics),
        " from ",
        h("code", {}, answer.value.source),
      ],
      badges: answer.value && mirrorState(answer.value.state),
      actions: answer.value && [
        button("Delete", () => deleteMirror(path, name), { look: "danger" }),
        button("Promote", () => promote(path, name)),
      ],
    }),
    loaded(answer, (mirror) => [
      findings.render(),
      stats([
        { label: "Lag", value: count(mirror.lag), note: "Offsets not yet readable here" },
        {
          label: "Behind by",
          value: duration(mirror.lag_seconds),
          note: "The most that a failover would lose",
        },
        { label: "Partitions", value: count(mirror.partitions.length) },
        {
          label: "Throttle",
          value: mirror.throttle ? byteRate(mirror.throttle) : "None",
          note: "For each broker",
        },
      ]),
      card("Partitions", partitionTable(view, mirror)),
      mirror.notes.length > 0 && card("Left out", padded(mirror.notes.map((note) => h("p", {}, note)))),
    ]),
  ];
}

/** @param {View} view @param {Mirror} mirror */
function partitionTable(view, { partitions }) {
  return table(view, partitions, {
    name: "partitions",
    key: (it) => `${it.topic} ${it.partition}`,
    search: (it) => `${it.topic} ${it.state}`,
    sort: "Topic",
    none: empty("mirror", "No topic is copied yet", "Those that match appear here once the source has them."),
    columns: [
      ...partitionColumns,
      {
        title: "State",
        value: (it) => it.state,
        cell: (it) => [mirrorState(it.state), it.reason && h("small", {}, it.reason)],
        look: "wrap",
      },
      figureColumn("Copied", (it) => it.copied),
      figureColumn("Source's end", (it) => it.source_end),
      figureColumn("Behind by", (it) => it.lag_seconds, duration),
      figureColumn("Lag", (it) => it.lag),
    ],
  });
}

/** @param {string} path @param {string} name */
function promote(path, name) {
  confirmDestruction({
    title: `Promote ${name}?`,
    action: "Promote",
    typed: name,
    consequence:
      "The copies become writable and the mirror ends. Stop the source's producers first: what they write afterwards is not copied.",
    fields: () => checkbox("force", "Do not wait for the source, and give up what is not copied"),
    submit: async ({ force }) => {
      const { topics } = await call("POST", `${path}/promote`, { force: Boolean(force) });
      navigate("/ui/mirrors");
      return `Promoted ${plural(topics.length, "topic")}.`;
    },
  });
}

/** @param {string} path @param {string} name */
function deleteMirror(path, name) {
  confirmDestruction({
    title: `Delete ${name}?`,
    action: "Delete mirror",
    typed: name,
    consequence:
      "Copying ends. Copies that are not promoted must be deleted with it. The source is not touched.",
    fields: () => checkbox("topics", "Delete its topics here too"),
    submit: async ({ topics }) => {
      await call("DELETE", `${path}?with_topics=${Boolean(topics)}`);
      navigate("/ui/mirrors");
      return `Deleted ${name}.`;
    },
  });
}
