// All consumer groups, the furthest behind first.

import { empty, loaded } from "../components/states.js";
import { figureColumn, internalSwitch, table } from "../components/table.js";
import { few, link, meter, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { UNKNOWN, count, duration, largest } from "../format.js";
import { pageOf } from "../links.js";

/** @import { Child } from "../dom.js" */
/** @import { Group } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @param {Group} group */
export const isInternalGroup = (group) => group.id.startsWith("_kasen-");

/** @type {Page} */
export function groupsPage(view) {
  /** @type {Resource<{ groups: Group[] }>} */
  const answer = view.watch("/api/v1/groups", 5000);
  const none = () =>
    empty(
      "group",
      "No groups to show",
      "A group appears once a consumer joins it. Only those that you may describe are listed.",
    );
  return () => [
    pageHeader("Groups", { about: "Who reads your topics, and how far behind they are." }),
    loaded(answer, ({ groups }) => {
      const shown = groups.filter((it) => view.get("internal") || !isInternalGroup(it));
      return h(
        "div.card",
        {},
        groupTable(view, shown, none(), internalSwitch(view, groups.filter(isInternalGroup).length)),
      );
    }),
  ];
}

/** @param {View} view @param {Group[]} groups @param {Child} none @param {Child} [tools] */
export function groupTable(view, groups, none, tools) {
  const most = largest(groups.map((it) => it.lag));
  return table(view, groups, {
    name: "groups",
    key: (it) => it.id,
    search: (it) => `${it.id} ${it.topics.join(" ")}`,
    sort: "-Lag",
    none,
    tools,
    columns: [
      {
        title: "Group",
        value: (it) => it.id,
        cell: (it) => link(pageOf.group(it.id), it.id || "(no name)"),
        look: "name",
      },
      { title: "State", value: (it) => it.state, cell: (it) => stateBadge(it.state) },
      figureColumn("Members", (it) => it.members),
      {
        title: "Topics",
        cell: (it) =>
          it.topics.length > 0
            ? few(
                it.topics.map((name) => link(pageOf.topic(name), name)),
                2,
              )
            : UNKNOWN,
        look: "wrap",
      },
      figureColumn("Behind by", (it) => it.lag_seconds, duration),
      figureColumn(
        "Lag",
        (it) => it.lag,
        (lag) => meter(count(lag), (lag ?? 0) / most),
      ),
    ],
  });
}
