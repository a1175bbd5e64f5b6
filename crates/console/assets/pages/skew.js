// How evenly a topic's records spread, why, and how they would spread otherwise.

import { ApiError, get, query, url } from "../api.js";
import { field, input, select, valuesOf } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, plainTable, table } from "../components/table.js";
import { button, card, link, meter, muted, notice, stats } from "../components/widgets.js";
import { h } from "../dom.js";
import { count, largest, percent, plural, words } from "../format.js";
import { pageOf } from "../links.js";

/** @import { Resource, View } from "../view.js" */
/**
 * @typedef {{ key_field: string | null, hash: string, partitions: number, skew: number, fullest_share: number,
 *   empty_partitions: number, spread: number[] }} Simulation
 * @typedef {{ skew: number, sampled: number, distinct_keys: number, hash: string | null, cause: string,
 *   explanation: string, remedy: string | null, simulations: Simulation[],
 *   partitions: { partition: number, records: number, share: number, distinct_keys: number }[],
 *   keys: { key: string | null, partition: number, sampled: number, share: number }[] }} Report
 */

const MAX_BARS = 96;

/** @param {number | null} skew */
const times = (skew) => `${skew?.toFixed(2)}×`;

/** @type {import("./topic.js").Tab} */
export function skewTab(view, name) {
  const load = () => {
    const choices = Object.fromEntries(
      ["partitions", "hash", "key_field"].map((key) => [key, view.get(key)]),
    );
    return get(url`/api/v1/topics/${name}/skew` + query(choices), view.signal);
  };
  /** It reads a sample of the topic, so it is not repeated unasked. @type {Resource<Report>} */
  const answer = view.watch(load, 0);
  return () => [
    loaded(answer, (report) =>
      report.sampled === 0
        ? h("div.card", {}, empty("topic", "No records to sample", "Skew is measured on the newest records."))
        : [
            stats([
              {
                label: "Skew",
                value: times(report.skew),
                note: "The fullest partition over the mean",
                tone: report.cause !== "none" && "warning",
              },
              { label: "Cause", value: words(report.cause) },
              {
                label: "Keys",
                value: count(report.distinct_keys),
                note: `In the newest ${plural(report.sampled, "record")}`,
              },
              { label: "Hash", value: report.hash ?? "Unknown", note: "That the producers seem to use" },
            ]),
            notice(
              report.cause === "none" ? "good" : "warning",
              h("b", {}, report.explanation),
              report.remedy && `\n${report.remedy}`,
            ),
            h(
              "div.halves",
              {},
              card(
                "Load by partition",
                partitionTable(view, report),
                button("Sample again", () => view.refresh(), { look: "small" }),
              ),
              card("Hottest keys", keyTable(name, report)),
            ),
            card("How these records would spread", [simulator(view), simulationTable(report)]),
          ],
    ),
    // A refusal may be about what was asked for, which must stay within reach.
    answer.error instanceof ApiError && answer.error.status === 400 && h("div.card", {}, simulator(view)),
  ];
}

/** @param {View} view */
function simulator(view) {
  /** @param {Event & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    view.set(valuesOf(event.target));
    view.refresh();
  };
  return h(
    "form.seek.padded",
    { onsubmit },
    field(
      "Partition counts",
      input("partitions", { placeholder: "Such as 12, 24", value: view.get("partitions") }),
    ),
    field(
      "Hash",
      select(
        "hash",
        [
          ["", "As now"],
          ["murmur2", "murmur2 (Java)"],
          ["crc32", "crc32 (librdkafka)"],
          ["fnv1a", "fnv1a (sarama)"],
        ],
        view.get("hash"),
      ),
    ),
    field(
      "Another field as the key",
      input("key_field", { placeholder: "Such as customer.id", value: view.get("key_field") }),
    ),
    h("button.button", { type: "submit" }, "Simulate"),
  );
}

/** @param {View} view @param {Report} report */
function partitionTable(view, { partitions, cause }) {
  const most = largest(partitions.map((it) => it.share));
  return table(view, partitions, {
    name: "partitions",
    key: (it) => it.partition,
    sort: "Partition",
    columns: [
      { title: "Partition", value: (it) => it.partition },
      figureColumn("Keys", (it) => it.distinct_keys),
      figureColumn("Records", (it) => it.records),
      figureColumn(
        "Share",
        (it) => it.share,
        (_, { share }) =>
          meter(percent(share), share / most, share === most && cause !== "none" ? "warning" : "accent"),
      ),
    ],
  });
}

/** @param {string} topic @param {Report} report */
function keyTable(topic, { keys }) {
  const most = largest(keys.map((it) => it.share));
  return plainTable("Hottest keys", keys, [
    {
      title: "Key",
      look: "wrap",
      cell: ({ key, partition }) =>
        key === null
          ? muted("null")
          : link(`${pageOf.topic(topic)}/records${query({ partition, filter: key })}`, h("code", {}, key)),
    },
    figureColumn("Partition", (it) => it.partition),
    figureColumn(
      "Share",
      (it) => it.share,
      (_, { share }) => meter(percent(share), share / most),
    ),
  ]);
}

/** @param {Report} report */
function simulationTable({ simulations }) {
  /** @param {Simulation} simulation */
  const bars = ({ spread }) => {
    const most = largest(spread);
    return h(
      "div.bars",
      { "aria-hidden": true },
      spread.length <= MAX_BARS &&
        spread.map((records) => h("span", { style: { height: `${(records / most) * 100}%` } })),
    );
  };
  return plainTable("Simulations", simulations, [
    {
      title: "Key",
      cell: (it) => (it.key_field === null ? "As now" : h("code", {}, it.key_field)),
      look: "wrap",
    },
    { title: "Hash", value: (it) => it.hash },
    figureColumn("Partitions", (it) => it.partitions),
    figureColumn("Empty", (it) => it.empty_partitions),
    figureColumn("Skew", (it) => it.skew, times),
    figureColumn("Fullest", (it) => it.fullest_share, percent),
    { title: "Spread", cell: bars },
  ]);
}
