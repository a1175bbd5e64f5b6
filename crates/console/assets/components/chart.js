// A chart of figures over time. The drawing stretches to its box, and the labels are ordinary text.

import { h, svg } from "../dom.js";
import { clock, largest } from "../format.js";

/** @import { Figure } from "../types.js" */
/** @import { View } from "../view.js" */

/** The time under the pointer, which all charts of a page share. @type {WeakMap<View, number>} */
const pointed = new WeakMap();

/**
 * @template {{ at: number }} T
 * @param {View} view @param {string} title @param {T[]} samples @param {(value: Figure) => string} format
 * @param {Record<string, (sample: T) => Figure>} series By label.
 * @param {number} base 1024 for bytes, so that the scale has round labels.
 */
export function chart(view, title, samples, format, series, base = 1000) {
  const lines = Object.entries(series);
  const [start, end] = [samples[0]?.at ?? 0, samples.at(-1)?.at ?? 0];
  const top = roundUp(largest(lines.flatMap(([, read]) => samples.map(read))), base);
  /** @param {T} sample */
  const x = (sample) => ((sample.at - start) / (end - start || 1)) * 100;
  /** @param {number} value */
  const y = (value) => 100 - (value / top) * 100;
  const index = samples.findIndex((sample) => sample.at >= (pointed.get(view) ?? Infinity));
  const chosen = samples.at(index);

  /** @param {number | undefined} at */
  const point = (at) => {
    if (at === undefined) pointed.delete(view);
    else pointed.set(view, at);
    view.redraw();
  };
  /** @param {PointerEvent & { currentTarget: Element }} event */
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    const at = samples.find((sample) => x(sample) >= ((clientX - left) / width) * 100)?.at;
    if (at !== pointed.get(view)) point(at);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => {
    const from = index < 0 ? samples.length - 1 : index;
    if (key === "ArrowLeft" || key === "ArrowRight")
      point((samples[from + (key === "ArrowLeft" ? -1 : 1)] ?? chosen)?.at);
  };
  const leave = () => queueMicrotask(() => point(undefined));

  const drawing = lines.map(([, read], number) =>
    svg(
      "g",
      { class: `series-${number}` },
      runs(samples, read).map((run) => {
        const points = run.map((it) => `${x(it).toFixed(2)},${y(read(it) ?? 0).toFixed(2)}`).join(" ");
        return [
          svg("path.area", { d: `M${x(run[0])},100 ${points} V100z` }),
          svg("path.line", { d: `M${points} h0` }),
        ];
      }),
    ),
  );
  const legend = lines.map(([label, read], number) =>
    h(
      "span.reading",
      { class: `series-${number}` },
      lines.length > 1 && h("span.legend", {}, label),
      h("b", {}, format(chosen ? read(chosen) : null)),
    ),
  );
  const plot =
    samples.length < 2
      ? h("div.plot.waiting", { key: "waiting" }, "Collecting the first samples…")
      : h(
          "div.plot",
          {
            tabindex: 0,
            role: "img",
            "aria-label": `${title} since ${clock(start)}. The arrow keys read earlier values.`,
            onpointermove,
            onkeydown,
            onpointerleave: leave,
            onblur: leave,
          },
          [top, top / 2, 0].map((value) =>
            h(
              "span.rule",
              { style: { top: `${y(value)}%` } },
              h("span", {}, value === 0 ? "0" : format(value)),
            ),
          ),
          svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, drawing),
          index >= 0 && h("span.crosshair", { style: { left: `${x(samples[index])}%` } }),
        );
  return h(
    "section.card.chart",
    { key: title, "aria-label": title },
    h(
      "div.chart-header",
      {},
      h("h2", {}, title),
      index >= 0 && h("span.muted", {}, clock(samples[index].at)),
    ),
    h("div.readings", {}, legend),
    plot,
    h(
      "div.times",
      {},
      samples.length > 1 && [start, (start + end) / 2, end].map((at) => h("span", {}, clock(at))),
    ),
  );
}

/** A value that is not known leaves a gap. @template T @param {T[]} samples @param {(sample: T) => Figure} read */
function runs(samples, read) {
  /** @type {T[][]} */
  const all = [[]];
  for (const sample of samples) {
    if (read(sample) === null) all.push([]);
    else all[all.length - 1].push(sample);
  }
  return all.filter((run) => run.length > 0);
}

/** The next number that is round, and whose half is. @param {number} value @param {number} base */
function roundUp(value, base) {
  if (value <= 1) return 1;
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  const step = unit * 10 ** Math.floor(Math.log10(value / unit));
  const top = step * ([1, 2, 3, 4, 6, 8].find((factor) => factor * step >= value) ?? 10);
  return top >= unit * Math.min(base, 1000) ? unit * base : top;
}
