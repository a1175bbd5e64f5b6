// One record in full, beside the list.

import { call, url } from "../api.js";
import { codeBlock, colouredJson, indentJson } from "../components/code.js";
import { openDialog } from "../components/dialog.js";
import { field, input } from "../components/form.js";
import { badge, button, facts, link, muted, notice, padded } from "../components/widgets.js";
import { h } from "../dom.js";
import { bytes, timestamp } from "../format.js";

/** @import { Payload, TopicRecord } from "../types.js" */
/** @import { View } from "../view.js" */

/** @type {Record<string, string>} */
const FORMAT_NAMES = {
  text: "Text",
  json: "JSON",
  base64: "Base64",
  avro: "Avro",
  protobuf: "Protobuf",
  "json-schema": "JSON Schema",
};

/** Whether its text is JSON. @param {Payload} payload */
export const isStructured = ({ format }) => format !== "text" && format !== "base64";

/** @param {View} view @param {string} topic @param {TopicRecord} record @param {() => void} close */
export function recordDetails(view, topic, record, close) {
  const { partition, offset, headers } = record;
  const permalink = view.address({ partition, from: offset, cursor: null, filter: null, live: null });
  return h(
    "aside.card.record",
    { "aria-label": "Record" },
    h(
      "div.card-header",
      {},
      h("h2", {}, link(permalink, `Partition ${partition}, offset ${offset}`)),
      button("", close, { look: "quiet small", picture: "close", label: "Close the record" }),
    ),
    padded(
      muted(timestamp(record.timestamp)),
      record.dead_letter_of &&
        h(
          "div",
          {},
          button("Send again", () => resend(topic, record), { look: "primary" }),
        ),
      part("Key", record.key),
      part("Value", record.value),
      headers.length > 0 &&
        h(
          "div.part",
          {},
          h("h3", {}, "Headers"),
          facts(headers.map(({ key, value }) => [key, value ?? muted("null")])),
        ),
    ),
  );
}

/** @param {string} title @param {Payload | null} payload */
function part(title, payload) {
  if (payload === null) return h("div.part", {}, h("div.row", {}, h("h3", {}, title), muted("null")));
  const { format, text, schema_id, is_cut, note } = payload;
  return h(
    "div.part",
    {},
    h(
      "div.row",
      {},
      h("h3", {}, title),
      badge(FORMAT_NAMES[format] ?? format),
      schema_id !== null && badge(`Schema id ${schema_id}`, "accent"),
      is_cut && badge("Cut short", "warning"),
      muted(bytes(payload.bytes)),
    ),
    note && notice("warning", note),
    codeBlock(isStructured(payload) ? colouredJson(indentJson(text)) : text),
  );
}

/** @param {string} topic @param {TopicRecord} record */
function resend(topic, { partition, offset, dead_letter_of }) {
  openDialog({
    title: "Send this dead letter again",
    action: "Send",
    body: () => [
      h(
        "p",
        {},
        "Its bytes are written unchanged, so everybody who reads that topic gets them again. The dead letter stays here. " +
          "In a compacted topic they replace any newer value of the key.",
      ),
      field("To the topic", input("to", { value: dead_letter_of, required: true })),
    ],
    submit: async ({ to }) => {
      const sent = await call("POST", url`/api/v1/topics/${topic}/records/resend`, { partition, offset, to });
      return `Sent to ${sent.topic}, partition ${sent.partition}, at offset ${sent.offset}.`;
    },
  });
}
