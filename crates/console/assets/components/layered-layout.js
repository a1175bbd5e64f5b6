// Places a directed graph in columns, so that edges run from left to right and seldom cross.

/** @import { FlowEdge } from "../types.js" */

/**
 * A node, or a point at which a long edge passes a column.
 * @typedef {{ column: number, y: number, height: number, before: Place[], after: Place[] }} Place
 */

const SWEEPS = 6;
const PASSAGE_HEIGHT = 14;

/**
 * Each connected part gets a band of its own, the largest first.
 * @param {string[]} ids @param {FlowEdge[]} edges @param {number} rowHeight
 * @returns {{ places: Map<string, Place>, routes: Map<FlowEdge, Place[]>, columns: number, height: number }}
 *   A place's `y` is its middle. A route runs from left to right, so that of an edge which closes a cycle is reversed.
 */
export function layOut(ids, edges, rowHeight) {
  const places = new Map(inOrder(ids, edges).map((id) => [id, newPlace(0, rowHeight)]));
  const ranks = new Map([...places.values()].map((place, rank) => [place, rank]));
  /** @param {Place} place */
  const rank = (place) => ranks.get(place) ?? 0;
  const spans = edges
    .map((edge) => ({
      edge,
      ends: [edge.from, edge.to].flatMap((id) => places.get(id) ?? []).sort((a, b) => rank(a) - rank(b)),
    }))
    .filter(({ ends }) => ends.length === 2 && ends[0] !== ends[1])
    .sort((a, b) => rank(a.ends[0]) - rank(b.ends[0]));
  for (const {
    ends: [from, to],
  } of spans)
    to.column = Math.max(to.column, from.column + 1);

  const routes = new Map(spans.map(({ edge, ends }) => [edge, connect(ends[0], ends[1])]));
  let [columns, height] = [0, 0];
  for (const part of connectedParts([...places.values()].reverse()).sort((a, b) => b.length - a.length)) {
    const layers = [...Map.groupBy(part, (place) => place.column)]
      .sort(([a], [b]) => a - b)
      .map(([, layer]) => layer);
    arrange(layers);
    const top = Math.min(...part.map((place) => place.y - place.height / 2));
    for (const place of part) place.y += height - top;
    height = Math.max(...part.map((place) => place.y + place.height / 2)) + rowHeight / 3;
    columns = Math.max(columns, layers.length);
  }
  return { places, routes, columns, height };
}

/** @param {number} column @param {number} height @returns {Place} */
function newPlace(column, height) {
  return { column, y: 0, height, before: [], after: [] };
}

/** Every node before those that it feeds, as far as cycles allow. @param {string[]} ids @param {FlowEdge[]} edges */
function inOrder(ids, edges) {
  const [outgoing, fed] = [Map.groupBy(edges, (edge) => edge.from), new Set(edges.map((edge) => edge.to))];
  const [seen, finished] = [new Set(), /** @type {string[]} */ ([])];
  /** @param {string} id */
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    outgoing.get(id)?.forEach((edge) => visit(edge.to));
    finished.push(id);
  };
  [...ids.filter((id) => !fed.has(id)), ...ids].forEach(visit);
  return finished.reverse();
}

/** Reserves a passage in each column between the two. @param {Place} from @param {Place} to */
function connect(from, to) {
  const passages = Array.from({ length: to.column - from.column - 1 }, (_, step) =>
    newPlace(from.column + step + 1, PASSAGE_HEIGHT),
  );
  const route = [from, ...passages, to];
  route.slice(1).forEach((place, index) => {
    place.before.push(route[index]);
    route[index].after.push(place);
  });
  return route;
}

/** @param {Place[]} places */
function connectedParts(places) {
  const [seen, parts] = [new Set(), /** @type {Place[][]} */ ([])];
  for (const first of places) {
    if (seen.has(first)) continue;
    const part = new Set([first]);
    for (const place of part) {
      seen.add(place);
      [...place.before, ...place.after].forEach((other) => part.add(other));
    }
    parts.push([...part]);
  }
  return parts;
}

/** Sweeps back and forth, and draws each place to the mean of its neighbours in the column before. @param {Place[][]} layers */
function arrange(layers) {
  layers.forEach(separate);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const isForward = sweep % 2 === 0;
    for (const layer of isForward ? layers : layers.toReversed()) {
      for (const place of layer) {
        const neighbours = isForward ? place.before : place.after;
        if (neighbours.length > 0) place.y = mean(neighbours);
      }
      separate(layer.sort((a, b) => a.y - b.y));
    }
  }
}

/** Pushes overlapping places apart, and keeps their middle where it was. @param {Place[]} layer */
function separate(layer) {
  const wanted = mean(layer);
  layer.slice(1).forEach((place, index) => {
    place.y = Math.max(place.y, layer[index].y + (layer[index].height + place.height) / 2);
  });
  const drift = mean(layer) - wanted;
  for (const place of layer) place.y -= drift;
}

/** @param {Place[]} places */
function mean(places) {
  return places.reduce((sum, place) => sum + place.y, 0) / places.length;
}
