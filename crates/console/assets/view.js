// What a page has while it is shown: its address, its data, and a way to be drawn again.

import { ApiError, events, get, query } from "./api.js";

/** @import { Child } from "./dom.js" */

/** A page starts what it needs, and returns the function that draws it. @typedef {(view: View) => () => Child} Page */
/** @template T @typedef {{ value?: T, error?: unknown }} Resource */

const REFRESH_MS = 3000;
const REMEMBERED = 20;

/** The last answers, so that a change of tab shows something at once. @type {Map<string, unknown>} */
export const recent = new Map();
events.addEventListener("change", () => recent.clear());

/** @param {string} address */
export function navigate(address) {
  history.pushState(null, "", address);
  dispatchEvent(new Event("popstate"));
}

/** Ends early if the signal fires. @param {number} ms @param {AbortSignal} signal @returns {Promise<void>} */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });
}

export class View {
  #life = new AbortController();
  /** @type {(() => Promise<void>)[]} */
  #loads = [];
  #query = new URLSearchParams(location.search);
  #draw;

  /** @param {string[]} parts What the route's pattern captured. @param {() => void} draw */
  constructor(parts, draw) {
    this.parts = parts;
    this.#draw = draw;
    /** Fires when the page is left. */
    this.signal = this.#life.signal;
  }

  close() {
    this.#life.abort();
  }

  redraw() {
    if (!this.signal.aborted) this.#draw();
  }

  /** A parameter of the address, or "". @param {string} name */
  get(name) {
    return this.#query.get(name) ?? "";
  }

  /** This page's address with some parameters changed. @param {Record<string, string | number | null>} changes */
  address(changes) {
    return location.pathname + query({ ...Object.fromEntries(this.#query), ...changes });
  }

  /** Changes parameters without a step in the history. @param {Record<string, string | number | null>} changes */
  set(changes) {
    if (this.signal.aborted) return;
    history.replaceState(null, "", this.address(changes));
    this.#query = new URLSearchParams(location.search);
    this.redraw();
  }

  /**
   * Loads something, and again every so often while the tab is visible.
   * @param {string | (() => Promise<unknown>)} source A path, or a function that loads.
   * @param {number} everyMs 0 for only once.
   * @returns {Resource<any>}
   */
  watch(source, everyMs = REFRESH_MS) {
    const isPath = typeof source === "string";
    /** @type {Resource<any>} */
    const resource = { value: isPath && everyMs > 0 ? recent.get(source) : undefined };
    let latest = 0;
    const load = async () => {
      const turn = ++latest;
      const outcome = await (isPath ? get(source, this.signal) : source()).then(
        (value) => ({ value, error: undefined }),
        // Old figures are worth showing through an outage, but not after a refusal.
        (error) => ({ value: isRefusal(error) ? undefined : resource.value, error }),
      );
      if (turn !== latest || this.signal.aborted) return;
      Object.assign(resource, outcome);
      if (isPath) remember(source, outcome.value);
      this.redraw();
    };
    const repeat = async () => {
      await load();
      while (everyMs > 0) {
        await pause(everyMs, this.signal);
        if (this.signal.aborted) return;
        if (!document.hidden) await load();
      }
    };
    this.#loads.push(load);
    repeat();
    return resource;
  }

  /** After a change. */
  refresh() {
    for (const load of this.#loads) load();
  }
}

/** @param {unknown} error */
function isRefusal(error) {
  return error instanceof ApiError && error.status >= 400 && error.status < 500;
}

/** @param {string} path @param {unknown} value */
function remember(path, value) {
  recent.delete(path);
  recent.set(path, value);
  if (recent.size > REMEMBERED) recent.delete([...recent.keys()][0]);
}
