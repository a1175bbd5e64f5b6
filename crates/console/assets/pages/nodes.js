// The nodes, their disks, and the balancer's plan.

import { call, url } from "../api.js";
import { attempt, confirmDestruction, openDialog } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, nameColumn, plainTable, table } from "../components/table.js";
import { badge, button, card, meter, muted, notice, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { byteRate, bytes, count, duration, plural, words } from "../format.js";
import { pageOf } from "../links.js";

/** @import { BalancePlan, BalanceProgress, ClusterNode, Disk, Share } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @type {Page} */
export function nodesPage(view) {
  /** @type {Resource<{ controller: number | null, nodes: ClusterNode[] }>} */
  const cluster = view.watch("/api/v1/nodes");
  /** A plan costs the controller some work. @type {Resource<BalancePlan>} */
  const plan = view.watch("/api/v1/balance", 15_000);
  /** @type {Resource<BalanceProgress>} */
  const progress = view.watch("/api/v1/balance/progress");
  const findings = watchFindings(view, "node");
  const clusterFindings = watchFindings(view, "cluster");
  return () => [
    pageHeader("Nodes", { about: "The brokers and controllers, and how evenly they share the work." }),
    clusterFindings.render(),
    findings.render(),
    loaded(cluster, ({ controller, nodes }) => [
      h("div.card", {}, nodeTable(view, nodes, controller, plan.value)),
      card(
        "Balancing",
        loaded(plan, (it) => balancing(view, it, progress.value)),
        Boolean(plan.value?.moves.length) &&
          button("Balance now", () => balance(view, plan.value), { look: "primary" }),
      ),
    ]),
  ];
}

/** @param {View} view @param {ClusterNode[]} nodes @param {number | null} controller @param {BalancePlan} [plan] */
function nodeTable(view, nodes, controller, plan) {
  /** @param {ClusterNode} node */
  const isLeaving = (node) => plan?.nodes.some((it) => it.node === node.id && it.state === "leaving");
  /** @param {ClusterNode} node */
  const stateOf = (node) =>
    node.is_fenced ? "fenced" : node.is_silent ? "silent" : isLeaving(node) ? "leaving" : "online";
  /** @param {ClusterNode} node */
  const action = (node) =>
    isLeaving(node)
      ? button(
          "Keep",
          () =>
            attempt(
              () => call("DELETE", removalOf(node)).then(() => view.refresh()),
              `Node ${node.id} stays.`,
            ),
          { look: "small", label: `Keep node ${node.id}` },
        )
      : nodes.length > 1 &&
        button("Remove", () => decommission(view, node), {
          look: "small danger",
          label: `Remove node ${node.id}`,
        });
  return table(view, nodes, {
    name: "nodes",
    key: (it) => it.id,
    sort: "Node",
    columns: [
      {
        title: "Node",
        value: (it) => it.id,
        cell: (it) => [
          h("b", {}, `Node ${it.id}`),
          h("small", {}, [it.address, it.rack && `rack ${it.rack}`].filter(Boolean).join(" · ")),
        ],
      },
      { title: "State", value: stateOf, cell: (it) => stateBadge(stateOf(it)) },
      {
        title: "Roles",
        cell: (it) =>
          h(
            "div.row",
            {},
            it.is_broker && badge("Broker"),
            it.id === controller ? badge("Controller", "accent") : it.is_voter && badge("Voter"),
          ),
      },
      figureColumn("Leaders", (it) => it.leaders),
      figureColumn("Replicas", (it) => it.replicas),
      figureColumn("In", (it) => it.bytes_in, byteRate),
      figureColumn("Out", (it) => it.bytes_out, byteRate),
      { title: "Disks", cell: (it) => it.disks.map(disk) },
      { title: "Actions", cell: action, look: "buttons" },
    ],
  });
}

/** @param {Disk} disk */
function disk({ path, total_bytes, free_bytes, stored_bytes, full_in_seconds }) {
  const used = total_bytes ? 1 - (free_bytes ?? 0) / total_bytes : 0;
  const outlook = full_in_seconds === null ? "" : ` · full in ${duration(full_in_seconds)}`;
  return h(
    "div.disk",
    { title: path },
    meter(`${bytes(free_bytes)} free`, used, used > 0.9 ? "critical" : "accent"),
    h("small", {}, `${bytes(stored_bytes)} stored${outlook}`),
  );
}

/** @param {View} view @param {BalancePlan} plan @param {BalanceProgress} [progress] */
function balancing(view, plan, progress) {
  /** @param {string} title @param {keyof Share} load @param {(value: number) => string} format */
  const share = (title, load, format) => {
    const most = Math.max(...plan.nodes.map((it) => it.now[load]));
    /** @param {BalancePlan["nodes"][0]} node */
    const cell = ({ now, planned }) =>
      meter(
        [format(now[load]), now[load] !== planned[load] && muted(` → ${format(planned[load])}`)],
        now[load] / most,
      );
    return { title, cell };
  };
  const isMoving = progress && !progress.is_done;
  return [
    isMoving &&
      notice(
        "accent",
        `${plural(progress.moving, "partition")} moving and ${count(progress.waiting)} waiting, with ${bytes(progress.bytes_left)} left to copy.`,
      ),
    plan.obstacles.map((text) => notice("warning", text)),
    plan.nodes.length > 1 &&
      plainTable("Shares", plan.nodes, [
        { title: "Node", value: (it) => `Node ${it.node}` },
        share("Replicas", "replicas", count),
        share("Leaders", "leaders", count),
        share("Stored", "bytes", bytes),
      ]),
    table(view, plan.moves, {
      name: "moves",
      prefix: "moves-",
      key: (it) => `${it.topic} ${it.partition}`,
      none:
        !isMoving &&
        empty(
          "node",
          "Nothing to move",
          plan.nodes.length > 1
            ? "The balancer has no move that would even out the brokers further."
            : "Balancing begins when the cluster has a second broker.",
        ),
      columns: [
        nameColumn("Topic", (it) => it.topic, pageOf.topic),
        figureColumn("Partition", (it) => it.partition),
        { title: "Replicas", cell: (it) => `${it.from.join(", ")} → ${it.to.join(", ")}` },
        { title: "Reason", value: (it) => words(it.reason) },
        figureColumn("To copy", (it) => it.bytes, bytes),
      ],
    }),
  ];
}

/** @param {View} view @param {BalancePlan} [plan] */
function balance(view, plan) {
  openDialog({
    title: "Balance the cluster now?",
    action: "Balance",
    body: () =>
      h(
        "p",
        {},
        `This makes about ${plural(plan?.moves.length ?? 0, "move")} and copies ${bytes(plan?.bytes)}, at the balancer's throttled rate. Clients go on meanwhile.`,
      ),
    submit: async () => {
      await call("POST", "/api/v1/balance");
      view.refresh();
      return "Balancing has begun.";
    },
  });
}

/** @param {ClusterNode} node */
const removalOf = (node) => url`/api/v1/nodes/${node.id}/decommission`;

/** @param {View} view @param {ClusterNode} node */
function decommission(view, node) {
  confirmDestruction({
    title: `Remove node ${node.id}?`,
    action: "Remove node",
    typed: String(node.id),
    consequence: `Its ${plural(node.replicas, "replica")} move to the other brokers. Then it leaves the cluster, and its process exits.`,
    submit: async () => {
      await call("POST", removalOf(node));
      view.refresh();
      return `Node ${node.id} is being emptied.`;
    },
  });
}
