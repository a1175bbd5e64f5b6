// All topics, and creating one.

import { call } from "../api.js";
import { openDialog } from "../components/dialog.js";
import { field, fieldRow, input, optionalNumber, pairsOf, textArea } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, internalSwitch, table } from "../components/table.js";
import { badge, button, link, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { bytes, rate } from "../format.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";

/** @import { Topic } from "../types.js" */
/** @import { Page, Resource } from "../view.js" */

/** @param {Topic} topic */
export const isInternalTopic = (topic) => topic.internal || topic.name.startsWith("_");

/** @param {Topic} topic */
export function topicHealth({ offline_partitions: offline, under_replicated_partitions: behind }) {
  if (offline > 0) return stateBadge(`${offline} offline`, "critical");
  return behind > 0 ? stateBadge(`${behind} under-replicated`, "warning") : stateBadge("In sync", "good");
}

/** @param {Topic} topic */
export const topicMarks = (topic) => [
  isInternalTopic(topic) && badge("Internal"),
  topic.mirror && badge("Mirrored", "accent"),
];

/** @type {Page} */
export function topicsPage(view) {
  /** @type {Resource<{ topics: Topic[] }>} */
  const answer = view.watch("/api/v1/topics", 5000);
  return () => [
    pageHeader("Topics", {
      about: "The logs that hold your records.",
      actions: button("New topic", createTopic, { look: "primary", picture: "plus" }),
    }),
    loaded(answer, ({ topics }) =>
      h(
        "div.card",
        {},
        table(
          view,
          topics.filter((it) => view.get("internal") || !isInternalTopic(it)),
          {
            name: "topics",
            key: (it) => it.name,
            search: (it) => it.name,
            sort: "Name",
            tools: internalSwitch(view, topics.filter(isInternalTopic).length),
            none: empty(
              "topic",
              "No topics to show",
              "Create one here or with kasen topic create. Only those that you may describe are listed.",
            ),
            columns: [
              {
                title: "Name",
                value: (it) => it.name,
                cell: (it) => [link(pageOf.topic(it.name), it.name), topicMarks(it)],
                look: "name",
              },
              figureColumn("Partitions", (it) => it.partitions),
              figureColumn("Replicas", (it) => it.replication_factor),
              figureColumn("Offsets", (it) => it.offsets),
              figureColumn("Size", (it) => it.bytes, bytes),
              figureColumn("Records in", (it) => it.records_in, rate),
              {
                title: "Health",
                value: (it) => -(it.offline_partitions * 1e6 + it.under_replicated_partitions),
                cell: topicHealth,
              },
            ],
          },
        ),
      ),
    ),
  ];
}

function createTopic() {
  const amount = { type: "number", min: 1, placeholder: "The cluster's default" };
  openDialog({
    title: "New topic",
    action: "Create topic",
    body: () => [
      field(
        "Name",
        input("name", { required: true, maxlength: 249 }),
        "Letters, digits, dots, dashes and underscores.",
      ),
      fieldRow(
        field("Partitions", input("partitions", amount)),
        field("Replicas", input("replicas", amount)),
      ),
      field(
        "Settings",
        textArea("configs", "", { rows: 3, placeholder: "retention.ms=86400000" }),
        "One key=value on each line.",
      ),
    ],
    submit: async ({ name, partitions, replicas, configs }) => {
      await call("POST", "/api/v1/topics", {
        name,
        partitions: optionalNumber(partitions),
        replication_factor: optionalNumber(replicas),
        configs: Object.fromEntries(pairsOf(configs)),
      });
      navigate(pageOf.topic(name));
      return `Created ${name}.`;
    },
  });
}
