// The record browser: seeking, filtering, following the end, and exporting.

import { download, get, messageOf, query, url } from "../api.js";
import { colouredJson } from "../components/code.js";
import { openDialog } from "../components/dialog.js";
import { field, fieldRow, input, select, valuesOf } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { grid } from "../components/table.js";
import { badge, button, muted, notice } from "../components/widgets.js";
import { h } from "../dom.js";
import { count, plural, timestamp } from "../format.js";
import { navigate, pause } from "../view.js";
import { isStructured, recordDetails } from "./record.js";

/** @import { Payload, RecordPage, TopicDetails, TopicRecord } from "../types.js" */
/** @import { Resource, View } from "../view.js" */

const TAIL_LENGTH = 200;
const MAX_EXPORTED = 10_000;
const SUMMARY_LENGTH = 240;

/** @param {TopicRecord} record */
const positionOf = (record) => `${record.partition}-${record.offset}`;

/** @type {import("./topic.js").Tab} */
export function recordsTab(view, name) {
  const path = url`/api/v1/topics/${name}/records`;
  const [from, cursor, isLive] = [view.get("from"), view.get("cursor"), view.get("live") !== ""];
  const scope = {
    partition: view.get("partition"),
    filter: view.get("filter"),
    isolation: view.get("isolation"),
  };
  const choice = { ...scope, limit: view.get("limit"), ...(cursor ? { cursor } : { from }) };
  const isNewestFirst = isLive || (!cursor && (from === "" || from === "newest"));
  const tail = isLive ? follow(view, path, scope) : undefined;
  /** @type {Resource<RecordPage>} */
  const page = tail?.page ?? view.watch(path + query(choice), 0);
  const seekForm = seeker(view);
  /** It stays open after a live tail has passed it by. @type {TopicRecord | undefined} */
  let opened;

  /** @param {TopicRecord} [record] */
  const open = (record) => {
    opened = record;
    view.set({ open: record ? positionOf(record) : null });
  };
  const close = () => {
    const opener = document.querySelector(".records [aria-expanded=true]");
    if (opener instanceof HTMLElement) opener.focus();
    open();
  };
  const toggleTail = () =>
    navigate(view.address({ live: isLive ? null : 1, from: null, cursor: null, open: null }));

  /** @param {RecordPage} answer */
  const list = ({ records, scanned, next, is_at_end, is_cut }) => {
    opened ??= records.find((it) => positionOf(it) === view.get("open"));
    const shown = isNewestFirst ? records.toReversed() : records;
    const summary = `${plural(records.length, "record")}${isNewestFirst ? ", newest first" : ""}${scope.filter ? ` · ${count(scanned)} searched` : ""}`;
    return h(
      "div.browser",
      { class: opened && "split", onkeydown: (event) => event.key === "Escape" && opened && close() },
      h(
        "div.card.records",
        {},
        h(
          "div.toolbar",
          {},
          h(
            "span.row.muted",
            {},
            tail &&
              h(
                "span.badge.state.live",
                { class: tail.isHeld ? "plain" : "good" },
                tail.isHeld ? "Held" : "Live",
              ),
            summary,
          ),
          h(
            "div.actions",
            {},
            tail
              ? button(tail.isHeld ? "Go on" : "Hold", tail.toggle, { look: "small" })
              : button("Export", () => exportRecords(name, path, choice), {
                  look: "small",
                  picture: "download",
                }),
          ),
        ),
        is_cut &&
          !tail &&
          notice(
            "warning",
            "The node stopped at its limit for one search, so there may be more such records.",
          ),
        tail?.fault && notice("warning", tail.fault),
        shown.length > 0
          ? recordTable(shown, opened, open)
          : nothing(isLive, scope.filter, isNewestFirst || is_at_end),
        !isNewestFirst &&
          h(
            "div.table-footer",
            {},
            h("span", {}, is_at_end && "This is the end, for now."),
            button("Later records", () => navigate(view.address({ cursor: next, open: null })), {
              disabled: is_at_end,
            }),
          ),
      ),
      opened && recordDetails(view, name, opened, close),
    );
  };
  return (topic) => [
    seekForm(
      topic,
      button(isLive ? "Stop tail" : "Live tail", toggleTail, { picture: isLive ? "stop" : "play" }),
    ),
    loaded(page, list),
  ];
}

/** The form that chooses which records to show. @param {View} view */
function seeker(view) {
  const from = view.get("from");
  const given = from.startsWith("@") ? "time" : /^\d+$/.test(from) ? "offset" : from || "newest";
  let mode = given;

  /** @param {Event & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const { partition, filter, isolation, limit, offset, time } = valuesOf(event.target);
    const start =
      { newest: null, oldest: "oldest", offset, time: `@${new Date(time).getTime()}` }[mode] ?? null;
    const live = start === null ? view.get("live") : null;
    navigate(
      view.address({
        partition,
        filter,
        isolation,
        from: start,
        limit: limit === "50" ? null : limit,
        live,
        cursor: null,
        open: null,
      }),
    );
  };
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = (event) => {
    mode = event.target.value;
    view.redraw();
  };
  const time = timestamp(given === "time" ? Number(from.slice(1)) : Date.now() - 300_000)
    .slice(0, 19)
    .replace(" ", "T");
  /** @param {TopicDetails} topic @param {HTMLElement} tailButton */
  return (topic, tailButton) =>
    h(
      "form.seek",
      { onsubmit, role: "search" },
      field(
        "Partition",
        input("partition", {
          type: "number",
          min: 0,
          max: topic.partitions - 1,
          placeholder: "All",
          value: view.get("partition"),
        }),
      ),
      field(
        "Start at",
        select(
          "mode",
          [
            ["newest", "Newest"],
            ["oldest", "Oldest"],
            ["offset", "An offset"],
            ["time", "A time"],
          ],
          given,
          { onchange },
        ),
      ),
      mode === "offset" &&
        field(
          "Offset",
          input("offset", { type: "number", min: 0, required: true, value: given === "offset" ? from : 0 }),
        ),
      mode === "time" &&
        field("Local time", input("time", { type: "datetime-local", step: 1, required: true, value: time })),
      field(
        "Contains",
        input("filter", {
          type: "search",
          placeholder: "Text in the key, the value or a header",
          value: view.get("filter"),
        }),
      ),
      field(
        "Transactions",
        select(
          "isolation",
          [
            ["", "Committed"],
            ["uncommitted", "Open and aborted too"],
          ],
          view.get("isolation"),
        ),
      ),
      field("Limit", select("limit", ["50", "200", "500"], view.get("limit"))),
      h("button.button", { type: "submit" }, "Show"),
      tailButton,
    );
}

/** Starts with the newest records, and adds those that follow. @param {View} view @param {string} path @param {Record<string, string>} scope */
function follow(view, path, scope) {
  const tail = {
    page: /** @type {Resource<RecordPage>} */ ({}),
    fault: "",
    isHeld: false,
    toggle() {
      tail.isHeld = !tail.isHeld;
      view.redraw();
    },
  };
  const read = async () => {
    const last = tail.page.value;
    // Behind a fast topic it would fall back without end, so it skips to the newest.
    const isBehind = !last || (!last.is_at_end && last.records.length >= TAIL_LENGTH);
    const start = isBehind
      ? { limit: last ? TAIL_LENGTH : 20 }
      : { cursor: last.next, wait_ms: 5000, limit: TAIL_LENGTH };
    /** @type {RecordPage} */
    const more = await get(path + query({ ...scope, ...start }), view.signal);
    if (tail.isHeld) return;
    const records = (isBehind ? [] : last.records).concat(more.records).slice(-TAIL_LENGTH);
    tail.page.value = { ...more, records, scanned: more.scanned + (last?.scanned ?? 0) };
    [tail.page.error, tail.fault] = [undefined, ""];
  };
  (async () => {
    while (!view.signal.aborted) {
      if (!tail.isHeld && !document.hidden) {
        await read().catch((error) => {
          tail.fault = messageOf(error);
          if (!tail.page.value) tail.page.error = error;
        });
        view.redraw();
      }
      await pause(tail.fault ? 3000 : 500, view.signal);
    }
  })();
  return tail;
}

/** @param {TopicRecord[]} records @param {TopicRecord | undefined} opened @param {(record: TopicRecord) => void} open */
function recordTable(records, opened, open) {
  const headings = ["Time", "Partition", "Offset", "Key", "Value"].map((title, index) =>
    h("th", { scope: "col", class: (index === 1 || index === 2) && "number" }, title),
  );
  /** @param {TopicRecord} record */
  const row = (record) => {
    const isOpen = opened !== undefined && positionOf(opened) === positionOf(record);
    const label = `Open offset ${record.offset} of partition ${record.partition}`;
    // The button is for the keyboard. Its click reaches the row too.
    return h(
      "tr",
      { key: positionOf(record), class: isOpen && "chosen", onclick: () => open(record) },
      h("td", {}, h("button", { "aria-expanded": isOpen, "aria-label": label }, timestamp(record.timestamp))),
      h("td.number", {}, record.partition),
      h("td.number", {}, record.offset),
      h("td.key", {}, summary(record.key)),
      h("td.value", {}, record.dead_letter_of && badge("Dead letter", "warning"), summary(record.value)),
    );
  };
  return grid("records", headings, records.map(row));
}

/** @param {Payload | null} payload */
function summary(payload) {
  if (payload === null) return muted("null");
  const text = payload.text.slice(0, SUMMARY_LENGTH);
  return isStructured(payload) ? colouredJson(text) : [payload.format === "base64" && badge("Base64"), text];
}

/** @param {boolean} isLive @param {string} filter @param {boolean} isAtEnd */
function nothing(isLive, filter, isAtEnd) {
  if (isLive) return empty("topic", "Waiting for records", "New ones appear here as they are written.");
  if (!filter) return empty("topic", "No records here", "Start from another place, or produce one.");
  return empty(
    "search",
    "No record matches",
    isAtEnd
      ? "Try other text, or start from the oldest."
      : "The search has not reached the end yet. Go on with the later records.",
  );
}

/** @param {string} name @param {string} path @param {Record<string, string | undefined>} choice */
function exportRecords(name, path, choice) {
  openDialog({
    title: "Export records",
    action: "Download",
    body: () => [
      h("p", {}, "From the same place, and with the same filter, as the list."),
      fieldRow(
        field(
          "Format",
          select("as", [
            ["csv", "CSV"],
            ["jsonl", "JSON lines"],
          ]),
        ),
        field(
          "At most",
          input("limit", { type: "number", min: 1, max: MAX_EXPORTED, value: 1000, required: true }),
        ),
      ),
    ],
    submit: async ({ as, limit }) => {
      const headers = await download(`${path}/export${query({ ...choice, limit, as })}`, `${name}.${as}`);
      if (headers.get("X-Kasen-Is-Cut") !== "true") return `Exported ${name}.${as}.`;
      throw new Error(
        "The file is saved, but ends early at one of the node's limits. kasen consume has none.",
      );
    },
  });
}
