// How records flow from sources through topics and queries to sinks and groups.

import { query } from "../api.js";
import { icon } from "../components/icons.js";
import { layOut } from "../components/layered-layout.js";
import { empty, loaded } from "../components/states.js";
import { searchBox } from "../components/table.js";
import { link, muted, notice, pageHeader, toneOf } from "../components/widgets.js";
import { h, svg } from "../dom.js";
import { count, words } from "../format.js";
import { pageOf } from "../links.js";

/** @import { Place } from "../components/layered-layout.js" */
/** @import { Findings, Flow, FlowEdge, FlowNode } from "../types.js" */
/** @import { Page, Resource } from "../view.js" */

const BOX = { width: 196, height: 52 };
const [COLUMN, ROW, MARGIN] = [248, 76, 8];
/** More cannot be read, and the search finds the rest. */
const MAX_NODES = 300;

/** @type {Page} */
export function flowPage(view) {
  const topic = view.get("topic");
  /** @type {Resource<Flow>} */
  const answer = view.watch(`/api/v1/flow${query({ topic })}`, 5000);
  /** @type {Resource<Findings>} */
  const findings = view.watch("/api/v1/findings", 5000);
  /** The node under the pointer or the focus. */
  let pointed = "";
  /** @param {string} id */
  const point = (id) => {
    pointed = id;
    queueMicrotask(() => view.redraw());
  };

  /** @param {Flow} flow */
  const graph = ({ nodes, edges, omitted, unavailable }) => {
    const needle = view.get("q").trim().toLowerCase();
    const found = lineage(
      nodes.filter((it) => it.name.toLowerCase().includes(needle)).map((it) => it.id),
      edges,
    );
    const linked = new Set(edges.flatMap((it) => [it.from, it.to]));
    const chosen = nodes
      .filter((it) => found.has(it.id))
      .sort((a, b) => Number(linked.has(b.id)) - Number(linked.has(a.id)));
    const shown = chosen.slice(0, MAX_NODES);
    const hidden = omitted + chosen.length - shown.length;
    const lit = shown.some((it) => it.id === pointed) ? lineage([pointed], edges) : undefined;
    return h(
      "div.card",
      {},
      nodes.length > 0 &&
        h(
          "div.toolbar",
          {},
          searchBox("Search the flow", view.get("q"), (q) => view.set({ q })),
          muted(hidden > 0 ? `${count(hidden)} more are left out.` : "Point at a box to follow its records."),
        ),
      unavailable.length > 0 &&
        notice("warning", `These did not answer, and are missing: ${unavailable.join(", ")}.`),
      shown.length > 0
        ? h("div.canvas", {}, drawing(shown, edges, lit, findings.value, point))
        : nodes.length > 0
          ? empty("search", "Nothing matches", "Try a shorter search.")
          : empty(
              "flow",
              "Nothing flows yet",
              "Connectors, queries, mirrors and consumers appear here, with the topics between them.",
            ),
    );
  };
  return () => [
    pageHeader("Data flow", {
      about: topic
        ? [`What writes and reads ${topic}. `, link("/ui/flow", "Show everything")]
        : "From sources, through topics and queries, to sinks and consumers.",
    }),
    loaded(answer, graph),
  ];
}

/** These, with all that feeds them and all that they feed. @param {string[]} ids @param {FlowEdge[]} edges */
function lineage(ids, edges) {
  /** @param {"from" | "to"} near @param {"from" | "to"} far */
  const reach = (near, far) => {
    const [next, reached] = [Map.groupBy(edges, (it) => it[near]), new Set(ids)];
    for (const id of reached) next.get(id)?.forEach((edge) => reached.add(edge[far]));
    return [...reached];
  };
  return new Set([...reach("from", "to"), ...reach("to", "from")]);
}

/** @param {FlowNode[]} nodes @param {FlowEdge[]} edges @param {Set<string> | undefined} lit @param {Findings | undefined} findings @param {(id: string) => void} point */
function drawing(nodes, edges, lit, findings, point) {
  const ids = new Set(nodes.map((it) => it.id));
  const { places, routes, columns, height } = layOut(
    [...ids],
    edges.filter((it) => ids.has(it.from) && ids.has(it.to)),
    ROW,
  );
  const width = (columns - 1) * COLUMN + BOX.width + 2 * MARGIN;
  const lines = [...routes].map(([edge, route]) => {
    const isBackward = route[0] !== places.get(edge.from);
    const arrow = { [isBackward ? "marker-start" : "marker-end"]: "url(#arrow)" };
    const look = lit && (lit.has(edge.from) && lit.has(edge.to) ? "lit" : "dim");
    return svg("path.edge", { key: `${edge.from} ${edge.to}`, class: look, d: curve(route), ...arrow });
  });
  // In the order of the flow, which the keyboard then follows.
  const boxes = nodes
    .flatMap((node) => [places.get(node.id) ?? []].flat().map((place) => ({ node, place })))
    .sort((a, b) => a.place.column - b.place.column || a.place.y - b.place.y)
    .map(({ node, place }) => box(node, place, Boolean(lit && !lit.has(node.id)), findings, point));
  // It shrinks a little to fit, and beyond that scrolls.
  const style = { maxWidth: `${width}px`, minWidth: `${width * 0.7}px` };
  return svg(
    "svg.flow",
    { viewBox: `${-MARGIN} 0 ${width} ${height}`, style, role: "group", "aria-label": "Data flow" },
    svg(
      "marker",
      {
        id: "arrow",
        viewBox: "0 0 8 8",
        refX: 8,
        refY: 4,
        markerWidth: 5,
        markerHeight: 5,
        orient: "auto-start-reverse",
      },
      svg("path", { d: "M0 0l8 4-8 4z" }),
    ),
    svg("g.edges", {}, lines),
    svg("g.boxes", {}, boxes),
  );
}

/** Curved between columns, and straight through them. @param {Place[]} route */
function curve(route) {
  const bend = (COLUMN - BOX.width) / 2;
  const steps = route.slice(1).map(({ column, y }, index) => {
    const x = column * COLUMN;
    return `H${x - 2 * bend} C${x - bend},${route[index].y} ${x - bend - 6},${y} ${x - 6},${y} H${x}`;
  });
  return `M${route[0].column * COLUMN + BOX.width},${route[0].y} ${steps.join(" ")}`;
}

/** @param {FlowNode} node @param {Place} place @param {boolean} isDim @param {Findings | undefined} findings @param {(id: string) => void} point */
function box({ id, type, name, state }, { column, y }, isDim, findings, point) {
  const subject = type === "source" || type === "sink" ? "connector" : type;
  const finding = findings?.findings.find((it) => it.subject.type === subject && it.subject.name === name);
  const tone = finding?.severity ?? (state ? toneOf(state) : "plain");
  const about = [words(type), finding ? finding.severity : state && words(state).toLowerCase()]
    .filter(Boolean)
    .join(" · ");
  const [enter, leave] = [() => point(id), () => point("")];
  // HTML within the drawing, since only that can cut a long name to fit.
  return svg(
    "foreignObject",
    { key: id, x: column * COLUMN, y: y - BOX.height / 2, ...BOX, class: isDim && "dim" },
    h(
      "a.box",
      {
        href: pageOf[type]?.(name),
        class: `is-${type} ${tone}`,
        title: [name, finding?.title].filter(Boolean).join("\n"),
        onpointerenter: enter,
        onpointerleave: leave,
        onfocus: enter,
        onblur: leave,
      },
      icon(type),
      h("b", {}, name),
      h("small", {}, about),
    ),
  );
}
