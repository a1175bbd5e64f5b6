// Line drawings on a grid of 24. They are decoration: the text beside each says the same.

import { svg } from "../dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

/** @type {Record<string, string>} */
const PATHS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  flow: "M3 9h5v6H3zM16 3h5v6h-5zM16 15h5v6h-5zM8 12c5 0 3-6 8-6M8 12c5 0 3 6 8 6",
  node: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01",
  topic: "M3 7c3-3 6 3 9 0s6 3 9 0M3 12c3-3 6 3 9 0s6 3 9 0M3 17c3-3 6 3 9 0s6 3 9 0",
  group: "M9 5a3 3 0 1 0 0 6a3 3 0 0 0 0-6M3 20a6 6 0 0 1 12 0M16 5a3 3 0 0 1 0 6M18 15a6 6 0 0 1 3 5",
  schema: "M9 4C4 4 9 12 4 12c5 0 0 8 5 8M15 4c5 0 0 8 5 8c-5 0 0 8-5 8",
  sql: "M3 5h18v14H3zM7 10l3 2-3 2M13 15h4",
  query: "M4 5h16l-6 8v6l-4-2v-4z",
  connector: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  source: "M3 12h12M11 8l4 4-4 4M15 4h5v16h-5",
  sink: "M9 12h12M17 8l4 4-4 4M9 4H4v16h5",
  mirror: "M9 9h11v11H9zM5 15H4V4h11v1",
  user: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 21a7 6 0 0 1 14 0",
  shield: "M12 3l8 3v6c0 5-4 8-8 9c-4-1-8-4-8-9V6z",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  search: "M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14M16 16l5 5",
  warning: "M12 4l10 16H2zM12 10v4M12 17h.01",
  critical: `${RING}M12 7v6M12 16.5h.01`,
  good: `${RING}M8 12l3 3 5-6`,
  power: "M12 3v9M7 6a8 8 0 1 0 10 0",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  play: "M7 5l12 7-12 7z",
  stop: "M6 6h12v12H6z",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  arrow: "M5 12h14M13 6l6 6-6 6",
  system: "M3 5h18v11H3zM9 20h6M12 16v4",
  light:
    "M12 8a4 4 0 1 0 0 8a4 4 0 0 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1 1M18 18l1 1M5 19l1-1M18 6l1-1",
  dark: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10",
};

/** @param {string} name */
export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}
