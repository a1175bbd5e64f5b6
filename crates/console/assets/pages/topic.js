// One topic: its header and tabs, and the tab of its partitions.

import { call, url } from "../api.js";
import { chart } from "../components/chart.js";
import { confirmDestruction, openDialog } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { field, input } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, table } from "../components/table.js";
import { badge, button, card, meter, pageHeader, stats, tabs } from "../components/widgets.js";
import { h } from "../dom.js";
import { bytes, count, largest, plural, rate, words } from "../format.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";
import { groupTable } from "./groups.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import { skewTab } from "./skew.js";
import { settingsTab } from "./topic-settings.js";
import { topicHealth, topicMarks } from "./topics.js";

/** @import { Child } from "../dom.js" */
/** @import { Partition, TopicDetails } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @typedef {(view: View, name: string) => (topic: TopicDetails) => Child} Tab */

/** @type {Record<string, Tab>} */
const TABS = {
  partitions: partitionsTab,
  records: recordsTab,
  groups: groupsTab,
  skew: skewTab,
  settings: settingsTab,
};

/** @type {Page} */
export function topicPage(view) {
  const [name, current = "partitions"] = view.parts;
  /** @type {Resource<TopicDetails>} */
  const answer = view.watch(url`/api/v1/topics/${name}`);
  const renderTab = TABS[current](view, name);
  const entries = Object.keys(TABS).map((tab) => ({
    label: words(tab),
    href: pageOf.topic(name) + (tab === "partitions" ? "" : `/${tab}`),
    isCurrent: tab === current,
  }));
  return () => {
    const topic = answer.value;
    return [
      pageHeader(name, {
        parent: ["/ui/topics", "Topics"],
        badges: topic && [topicHealth(topic), topicMarks(topic)],
        actions: topic && [
          button("Delete", () => deleteTopic(topic), { look: "danger" }),
          h("a.button", { href: url`/ui/flow?topic=${name}` }, "Data flow"),
          button("Produce", () => produce(view, topic), { look: "primary", picture: "plus" }),
        ],
      }),
      loaded(answer, (it) => [tabs(entries), h("div.stack", { key: current }, renderTab(it))]),
    ];
  };
}

/** @type {Tab} */
function partitionsTab(view, name) {
  const findings = watchFindings(view, "topic", name);
  return (topic) => {
    const most = largest(topic.layout.map((it) => it.bytes));
    return [
      findings.render(),
      stats([
        { label: "Partitions", value: count(topic.partitions) },
        { label: "Replicas", value: count(topic.replication_factor) },
        { label: "Offsets", value: count(topic.offsets) },
        { label: "Size", value: bytes(topic.bytes) },
        { label: "Groups", value: count(topic.groups.length) },
      ]),
      chart(view, "Records written", topic.history, rate, { Records: (it) => it.records_in }),
      card(
        "Partitions",
        table(view, topic.layout, {
          name: "partitions",
          key: (it) => it.partition,
          sort: "Partition",
          columns: [
            {
              title: "Partition",
              value: (it) => it.partition,
              cell: (it) =>
                h(
                  "a",
                  {
                    href: `${pageOf.topic(name)}/records?partition=${it.partition}`,
                    "aria-label": `Records of partition ${it.partition}`,
                  },
                  it.partition,
                ),
            },
            {
              title: "Leader",
              value: (it) => it.leader,
              cell: (it) =>
                it.leader === null || it.leader < 0 ? badge("Offline", "critical") : `Node ${it.leader}`,
            },
            { title: "Replicas", cell: replicas },
            figureColumn("Start", (it) => it.start),
            figureColumn("Last stable", (it) => it.last_stable),
            figureColumn("End", (it) => it.end),
            figureColumn("Records in", (it) => it.records_in, rate),
            figureColumn(
              "Size",
              (it) => it.bytes,
              (size) => meter(bytes(size), (size ?? 0) / most),
            ),
          ],
        }),
        button("Add partitions", () => addPartitions(view, topic), { look: "small" }),
      ),
    ];
  };
}

/** @param {Partition} partition */
function replicas({ replicas, in_sync }) {
  return h(
    "div.row",
    {},
    replicas.map((node) =>
      in_sync.includes(node) ? badge(String(node)) : badge(`${node} out of sync`, "warning"),
    ),
  );
}

/** @type {Tab} */
function groupsTab(view) {
  const none = () =>
    empty("group", "No group reads this topic", "A group appears here once it has committed an offset.");
  return (topic) => h("div.card", {}, groupTable(view, topic.groups, none()));
}

/** @param {View} view @param {TopicDetails} topic */
function addPartitions(view, { name, partitions }) {
  openDialog({
    title: `Add partitions to ${name}`,
    action: "Add partitions",
    isDestructive: true,
    body: () => [
      h(
        "p",
        {},
        "Partitions cannot be taken away again. Most keys will go to another partition than before, so their old and new records are not in one order.",
      ),
      field(
        "New number of partitions",
        input("count", { type: "number", min: partitions + 1, value: partitions + 1, required: true }),
        `It has ${partitions} now.`,
      ),
    ],
    submit: async (values) => {
      await call("POST", url`/api/v1/topics/${name}/partitions`, { count: Number(values.count) });
      view.refresh();
      return `${name} has ${values.count} partitions.`;
    },
  });
}

/** @param {TopicDetails} topic */
function deleteTopic({ name, bytes: size, groups }) {
  confirmDestruction({
    title: `Delete ${name}?`,
    action: "Delete topic",
    typed: name,
    consequence: `Its ${bytes(size)} of records go for good${groups.length > 0 ? `, with the offsets of ${plural(groups.length, "group")} on it` : ""}.`,
    submit: async () => {
      await call("DELETE", url`/api/v1/topics/${name}`);
      navigate("/ui/topics");
      return `Deleted ${name}.`;
    },
  });
}
