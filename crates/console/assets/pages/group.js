// One group: its lag over time, its offsets and members, and moving its offsets.

import { call, url } from "../api.js";
import { chart } from "../components/chart.js";
import { confirmDestruction, openDialog } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { field, fieldRow, input, select } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, partitionColumns, plainTable, table } from "../components/table.js";
import {
  badge,
  button,
  card,
  link,
  meter,
  muted,
  notice,
  pageHeader,
  stateBadge,
  stats,
} from "../components/widgets.js";
import { h } from "../dom.js";
import { UNKNOWN, compact, count, duration, largest, plural, words } from "../format.js";
import { navigate } from "../view.js";

/** @import { Values } from "../components/form.js" */
/** @import { Figure, Finding, GroupDetails, GroupOffset, Member } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @type {Page} */
export function groupPage(view) {
  const id = view.get("id");
  /** @type {Resource<GroupDetails>} */
  const answer = view.watch(url`/api/v1/group?id=${id}`);
  /** @type {Resource<{ members: Member[] }>} */
  const members = view.watch(url`/api/v1/group/members?id=${id}`, 5000);
  const findings = watchFindings(view, "group", id);
  return () => {
    const group = answer.value;
    return [
      pageHeader(id, {
        parent: ["/ui/groups", "Groups"],
        badges: group && [stateBadge(group.state), group.type && badge(`${words(group.type)} protocol`)],
        actions: group && [
          button("Delete", () => deleteGroup(id), { look: "danger" }),
          button("Reset offsets", () => resetOffsets(view, group), { disabled: group.offsets.length === 0 }),
        ],
      }),
      loaded(answer, (it) => [
        findings.render(),
        figures(it, findings.list()),
        h(
          "div.charts",
          {},
          chart(view, "Lag, in records", it.history, compact, { Lag: (sample) => sample.lag }),
          chart(view, "Lag, in time", it.history, duration, { Lag: (sample) => sample.lag_seconds }, 60),
        ),
        card("Offsets", offsetTable(view, it.offsets)),
        card(
          "Members",
          loaded(members, (list) => memberTable(view, list.members)),
        ),
      ]),
    ];
  };
}

/** @param {GroupDetails} group @param {Finding[]} findings */
function figures({ lag, lag_seconds, members, offsets }, findings) {
  const times = offsets.flatMap((it) => it.expires_in_seconds ?? []);
  const left = times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : null;
  return stats([
    { label: "Lag", value: count(lag), note: "Records not yet read" },
    { label: "Behind by", value: duration(lag_seconds), note: "Age of the oldest of those" },
    {
      label: "Time left",
      value: duration(left),
      note: lag === 0 ? "Nothing is unread" : "Before retention deletes unread records",
      tone: findings.find((it) => it.kind.startsWith("unread_records"))?.severity,
    },
    { label: "Members", value: count(members), note: `On ${plural(offsets.length, "partition")}` },
  ]);
}

/** @param {View} view @param {GroupOffset[]} offsets */
function offsetTable(view, offsets) {
  const most = largest(offsets.map((it) => it.lag));
  /** @param {Figure} committed @param {GroupOffset} row */
  const nextRecords = (committed, { topic, partition }) =>
    committed === null
      ? UNKNOWN
      : link(url`/ui/topics/${topic}/records?partition=${partition}&from=${committed}`, count(committed));
  return table(view, offsets, {
    name: "offsets",
    key: (it) => `${it.topic} ${it.partition}`,
    sort: "Topic",
    none: empty("topic", "No committed offsets", "Lag is known once the group commits."),
    columns: [
      ...partitionColumns,
      figureColumn("Committed", (it) => it.committed, nextRecords),
      figureColumn("End", (it) => it.end),
      figureColumn("Behind by", (it) => it.lag_seconds, duration),
      figureColumn("Time left", (it) => it.expires_in_seconds, duration),
      figureColumn(
        "Lag",
        (it) => it.lag,
        (lag) => meter(count(lag), (lag ?? 0) / most),
      ),
    ],
  });
}

/** @param {View} view @param {Member[]} members */
function memberTable(view, members) {
  /** @param {Member} member */
  const assignment = ({ partitions }) =>
    [...Map.groupBy(partitions, (it) => it.topic)].map(([topic, own]) =>
      h("div", {}, topic, " ", muted(own.map((it) => it.partition).join(", "))),
    );
  return table(view, members, {
    name: "members",
    prefix: "members-",
    key: (it) => it.id,
    sort: "Client",
    none: empty(
      "group",
      "No members",
      "No consumer is in this group now. A sink connector's group never has any.",
    ),
    columns: [
      {
        title: "Client",
        value: (it) => it.client,
        cell: (it) => [it.client, h("small", {}, it.instance ?? it.id)],
        look: "wrap",
      },
      { title: "Host", value: (it) => it.host },
      { title: "Partitions", value: (it) => it.partitions.length, cell: assignment, look: "wrap" },
    ],
  });
}

/** @param {View} view @param {GroupDetails} group */
function resetOffsets(view, { id, members, offsets }) {
  /** @param {Values} values @param {boolean} dry_run @returns {Promise<{ offsets: { partition: number, from: Figure, to: number }[] }>} */
  const reset = ({ topic, partitions, to, offset, time }, dry_run) =>
    call("POST", url`/api/v1/group/reset?id=${id}`, {
      topic,
      to,
      dry_run,
      partitions: partitions.match(/\d+/g)?.map(Number),
      value: { offset: Number(offset), time: new Date(time).getTime() }[to],
    });
  /** @param {{ from: Figure, to: number }} move */
  const effect = ({ from, to }) => {
    if (from === null || from === to) return UNKNOWN;
    return to > from
      ? badge(`Skips ${count(to - from)}`, "warning")
      : badge(`Reads ${count(from - to)} again`, "accent");
  };
  openDialog({
    title: `Reset the offsets of ${id}`,
    action: "Reset offsets",
    isDestructive: true,
    isWide: true,
    body: ({ to }) => [
      members > 0 &&
        notice(
          "warning",
          `The group has ${plural(members, "member")}. Stop its consumers first, or the reset is refused.`,
        ),
      fieldRow(
        field("Topic", select("topic", [...new Set(offsets.map((it) => it.topic))])),
        field(
          "Partitions",
          input("partitions", { placeholder: "All, or such as 0, 3", pattern: " *\\d+( *, *\\d+)* *" }),
        ),
      ),
      fieldRow(
        field(
          "Move to",
          select("to", [
            ["earliest", "The earliest record"],
            ["latest", "The end"],
            ["offset", "An offset"],
            ["time", "A time"],
          ]),
        ),
        to === "offset" && field("Offset", input("offset", { type: "number", min: 0, required: true })),
        to === "time" &&
          field("Local time", input("time", { type: "datetime-local", step: 1, required: true })),
      ),
    ],
    preview: async (values) =>
      plainTable("Preview", (await reset(values, true)).offsets, [
        figureColumn("Partition", (it) => it.partition),
        figureColumn("Now", (it) => it.from),
        figureColumn("Afterwards", (it) => it.to),
        { title: "Effect", cell: effect },
      ]),
    submit: async (values) => {
      const moved = await reset(values, false);
      view.refresh();
      return `Reset ${plural(moved.offsets.length, "offset")}.`;
    },
  });
}

/** @param {string} id */
function deleteGroup(id) {
  confirmDestruction({
    title: `Delete ${id}?`,
    action: "Delete group",
    consequence:
      "Its committed offsets go for good. A consumer that joins it later starts where its auto.offset.reset says.",
    submit: async () => {
      await call("DELETE", url`/api/v1/group?id=${id}`);
      navigate("/ui/groups");
      return `Deleted ${id}.`;
    },
  });
}
