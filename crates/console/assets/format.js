// Figures as people read them. One that is not known is a dash.

/** @import { Figure } from "./types.js" */

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {(value: number) => string} format @returns {(value: Figure | undefined) => string} */
const ifKnown = (format) => (value) => (value === null || value === undefined ? UNKNOWN : format(value));

/** @param {number} value */
const rounded = (value) => String(Number(value.toFixed(value < 10 ? 1 : 0)));

export const count = ifKnown((value) => whole.format(value));
export const compact = ifKnown((value) => (value < 1000 ? rounded(value) : short.format(value)));
export const rate = ifKnown((value) => `${compact(value)}/s`);
export const percent = ifKnown((share) => `${rounded(share * 100)}%`);

export const bytes = ifKnown((value) => {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${rounded(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
});
export const byteRate = ifKnown((value) => `${bytes(value)}/s`);

export const duration = ifKnown((exact) => {
  const seconds = Math.round(exact);
  /** @param {number} size @param {string} unit @param {number} part @param {string} partUnit */
  const two = (size, unit, part, partUnit) => {
    const rest = Math.floor((seconds % size) / part);
    return `${Math.floor(seconds / size)} ${unit}${rest > 0 ? ` ${rest} ${partUnit}` : ""}`;
  };
  if (seconds < 60) return `${rounded(exact)} s`;
  if (seconds < 3600) return two(60, "min", 1, "s");
  return seconds < 86_400 ? two(3600, "h", 60, "min") : two(86_400, "d", 3600, "h");
});
export const milliseconds = ifKnown((value) =>
  value < 1000 ? `${rounded(value)} ms` : duration(value / 1000),
);

/** In the browser's time zone, as `2026-03-01 12:00:00.000`. @param {number} at */
export function timestamp(at) {
  const local = new Date(at - new Date(at).getTimezoneOffset() * 60_000);
  // A producer can give a record any time, or none.
  if (at < 0 || Number.isNaN(local.getTime())) return String(at);
  return local.toISOString().replace("T", " ").slice(0, -1);
}

/** @param {number} at */
export const clock = (at) => timestamp(at).slice(11, 19);

/** @param {number} amount @param {string} noun */
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** `PreparingRebalance` and `PREPARING_REBALANCE` both give `Preparing rebalance`. @param {string} name */
export function words(name) {
  const text = name
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll("_", " ")
    .toLowerCase();
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {Figure[]} figures */
export const largest = (figures) =>
  figures.reduce((/** @type {number} */ most, it) => Math.max(most, it ?? 0), 0);
