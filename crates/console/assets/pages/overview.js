// The first page: the cluster's size, what is wrong with it, and its traffic.

import { chart } from "../components/chart.js";
import { findingCard } from "../components/findings.js";
import { icon } from "../components/icons.js";
import { loaded } from "../components/states.js";
import { badge, button, card, link, meter, notice, pageHeader, stats } from "../components/widgets.js";
import { h } from "../dom.js";
import { byteRate, bytes, compact, count, milliseconds, plural, rate } from "../format.js";
import { pageOf } from "../links.js";
import { isInternalGroup } from "./groups.js";
import { isInternalTopic } from "./topics.js";

/** @import { Figure, Findings, Group, Overview, Topic } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** More would push the charts out of sight. */
const FIRST_FINDINGS = 3;
const RANKED = 3;
/** These lists can be long. */
const LIST_REFRESH_MS = 10_000;

/** @type {Page} */
export function overviewPage(view) {
  /** @type {Resource<Overview>} */
  const overview = view.watch("/api/v1/overview", 2000);
  /** @type {Resource<Findings>} */
  const findings = view.watch("/api/v1/findings");
  /** @type {Resource<{ groups: Group[] }>} */
  const groups = view.watch("/api/v1/groups", LIST_REFRESH_MS);
  /** @type {Resource<{ topics: Topic[] }>} */
  const topics = view.watch("/api/v1/topics", LIST_REFRESH_MS);
  return () => [
    pageHeader("Overview", { badges: findings.value && overview.value && verdict(findings.value) }),
    loaded(overview, figures),
    h(
      "div.overview",
      {},
      h(
        "div.stack",
        {},
        card(
          "Findings",
          loaded({ ...findings, error: !findings.value && findings.error }, (answer) =>
            findingList(view, answer, Boolean(overview.value)),
          ),
        ),
        ranking(
          "Furthest behind",
          "group",
          count,
          groups.value?.groups.filter((it) => !isInternalGroup(it)).map((it) => [it.id, it.lag]),
        ),
        ranking(
          "Busiest topics",
          "topic",
          rate,
          topics.value?.topics.filter((it) => !isInternalTopic(it)).map((it) => [it.name, it.records_in]),
        ),
      ),
      overview.value && charts(view, overview.value),
    ),
  ];
}

/** @param {Findings} answer */
function verdict({ findings, omitted, silent_nodes }) {
  if (findings.length === 0) return silent_nodes.length === 0 && badge("Healthy", "good");
  return badge(plural(findings.length + omitted, "finding"), findings[0].severity);
}

/** @param {Overview} cluster */
function figures(cluster) {
  const {
    fenced_brokers: fenced,
    offline_partitions: offline,
    under_replicated_partitions: behind,
  } = cluster;
  const troubles = [
    offline > 0 && `${count(offline)} offline`,
    behind > 0 && `${count(behind)} under-replicated`,
  ];
  return stats([
    {
      label: "Brokers",
      value: link("/ui/nodes", count(cluster.brokers)),
      note: fenced > 0 ? `${fenced} more fenced` : "All serving",
      tone: fenced > 0 && "critical",
    },
    {
      label: "Topics",
      value: link("/ui/topics?internal=1", count(cluster.topics)),
      note: "With internal ones",
    },
    {
      label: "Partitions",
      value: count(cluster.partitions),
      note: troubles.filter(Boolean).join(", ") || "All in sync",
      tone: offline > 0 ? "critical" : behind > 0 && "warning",
    },
    {
      label: "Groups",
      value: link("/ui/groups?internal=1", count(cluster.groups)),
      note: `${compact(cluster.history.at(-1)?.lag)} records behind`,
    },
    { label: "Stored", value: bytes(cluster.stored_bytes), note: "On the brokers' disks" },
  ]);
}

/** @param {View} view @param {Findings} answer @param {boolean} seesAll */
function findingList(view, { findings, omitted, silent_nodes }, seesAll) {
  const isOpen = view.get("findings") === "all";
  const shown = isOpen ? findings : findings.slice(0, FIRST_FINDINGS);
  return [
    silent_nodes.length > 0 &&
      notice(
        "warning",
        `There is no answer from node ${silent_nodes.join(", ")}, so findings may be missing.`,
      ),
    shown.map((finding) => findingCard(finding)),
    findings.length === 0 &&
      h(
        "div.empty.good",
        {},
        icon("good"),
        h("h3", {}, seesAll ? "Nothing needs your attention" : "Nothing in what you may see"),
        h(
          "p",
          {},
          "Kasen watches lag, retention, rebalances, transactions, rates, disks and pipelines. What it finds appears here, with a remedy.",
        ),
      ),
    findings.length > FIRST_FINDINGS &&
      h(
        "div.table-footer",
        {},
        h("span", {}, `The gravest ${shown.length} of ${count(findings.length + omitted)}`),
        button(isOpen ? "Show fewer" : "Show more", () => view.set({ findings: isOpen ? null : "all" })),
      ),
  ];
}

/** @param {View} view @param {Overview} cluster */
function charts(view, { history }) {
  return h(
    "div.charts",
    {},
    chart(
      view,
      "Throughput",
      history,
      byteRate,
      { In: (it) => it.bytes_in, Out: (it) => it.bytes_out },
      1024,
    ),
    chart(view, "Records written", history, rate, { Records: (it) => it.records_in }),
    chart(view, "Consumer lag, in records", history, compact, { Lag: (it) => it.lag }),
    chart(view, "Requests", history, rate, { Requests: (it) => it.requests }),
    chart(view, "Produce latency, p99", history, milliseconds, { Produce: (it) => it.produce_p99_ms }),
    chart(view, "End-to-end latency, p99", history, milliseconds, {
      "End to end": (it) => it.end_to_end_p99_ms,
    }),
  );
}

/** @param {string} title @param {"group" | "topic"} type @param {(value: Figure) => string} format @param {[string, Figure][]} entries */
function ranking(title, type, format, entries = []) {
  const top = entries
    .filter(([, value]) => value)
    .sort(([, a], [, b]) => Number(b) - Number(a))
    .slice(0, RANKED);
  const rows = top.map(([name, value]) =>
    h(
      "li",
      { key: name },
      link(pageOf[type](name), name),
      meter(format(value), Number(value) / Number(top[0][1])),
    ),
  );
  return top.length > 0 && card(title, h("ol.ranking", {}, rows), link(`/ui/${type}s`, `All ${type}s`));
}
