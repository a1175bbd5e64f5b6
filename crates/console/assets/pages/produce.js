// The dialog that writes one record.

import { call, url } from "../api.js";
import { openDialog } from "../components/dialog.js";
import {
  checkbox,
  field,
  fieldRow,
  input,
  optionalNumber,
  pairsOf,
  select,
  textArea,
} from "../components/form.js";

/** @import { Topic } from "../types.js" */
/** @import { View } from "../view.js" */

/** @type {[string, string][]} */
const FORMATS = [
  ["text", "Text"],
  ["schema", "JSON, encoded by its schema"],
  ["base64", "Bytes, in Base64"],
];

/** @param {View} view @param {Topic} topic */
export function produce(view, { name, partitions }) {
  openDialog({
    title: `Produce to ${name}`,
    action: "Send",
    isWide: true,
    body: (values) => [
      fieldRow(
        field("Key", input("key", { placeholder: "None" })),
        field("Key format", select("key_format", FORMATS)),
      ),
      field("Value", textArea("value", "", { rows: 7, disabled: Boolean(values.tombstone) })),
      fieldRow(
        field("Value format", select("value_format", FORMATS)),
        field(
          "Partition",
          input("partition", { type: "number", min: 0, max: partitions - 1, placeholder: "By the key" }),
        ),
      ),
      field("Headers", textArea("headers", "", { rows: 2 }), "One key=value on each line."),
      checkbox("tombstone", "Send a null value, which deletes the key from a compacted topic"),
    ],
    submit: async ({ key, key_format, value, value_format, partition, headers, tombstone }) => {
      const sent = await call("POST", url`/api/v1/topics/${name}/records`, {
        key: key || null,
        key_format,
        value: tombstone ? null : value,
        value_format,
        partition: optionalNumber(partition),
        headers: pairsOf(headers).map(([key, value]) => ({ key, value })),
      });
      view.refresh();
      return `Sent to partition ${sent.partition}, at offset ${sent.offset}.`;
    },
  });
}
