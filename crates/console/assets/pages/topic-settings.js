// A topic's settings, its own first.

import { call, url } from "../api.js";
import { openDialog } from "../components/dialog.js";
import { checkbox, field, input } from "../components/form.js";
import { loaded } from "../components/states.js";
import { table } from "../components/table.js";
import { badge, button, muted, notice } from "../components/widgets.js";
import { h } from "../dom.js";
import { bytes, milliseconds, words } from "../format.js";

/** @import { Setting } from "../types.js" */
/** @import { Resource, View } from "../view.js" */

/** Changing one of these can delete records. */
const DELETING = /^(cleanup\.policy|retention\.|remote\.)/;

/** @type {import("./topic.js").Tab} */
export function settingsTab(view, name) {
  const path = url`/api/v1/topics/${name}/settings`;
  /** @type {Resource<{ settings: Setting[] }>} */
  const answer = view.watch(path, 10_000);
  return () =>
    loaded(answer, ({ settings }) =>
      h(
        "div.card",
        {},
        table(view, settings, {
          name: "settings",
          key: (it) => it.key,
          search: (it) => it.key,
          sort: "Source",
          columns: [
            { title: "Key", value: (it) => it.key, look: "mono" },
            {
              title: "Value",
              cell: (it) => [h("code", {}, it.value ?? ""), h("span.gloss", {}, inWords(it.key, it.value))],
              look: "wrap",
            },
            {
              title: "Source",
              value: (it) => `${it.is_own ? 0 : 1} ${it.key}`,
              cell: (it) => (it.is_own ? badge("This topic", "accent") : muted(words(it.source))),
            },
            {
              title: "Actions",
              look: "buttons",
              cell: (it) =>
                button("Edit", () => edit(view, path, it), { look: "small", label: `Edit ${it.key}` }),
            },
          ],
        }),
      ),
    );
}

/** @param {string} key @param {string | null} value */
function inWords(key, value) {
  const [number, format] = [
    Number(value),
    key.endsWith(".ms") ? milliseconds : key.endsWith(".bytes") && bytes,
  ];
  if (!format) return "";
  if (number === -1 || number > Number.MAX_SAFE_INTEGER) return "no limit";
  return number >= 1000 ? format(number) : "";
}

/** @param {View} view @param {string} path @param {Setting} setting */
function edit(view, path, { key, value, is_own }) {
  openDialog({
    title: `Change ${key}`,
    action: "Save",
    isDestructive: DELETING.test(key),
    body: (values) => [
      field(
        "Value",
        input("value", { value, disabled: Boolean(values.reset) }),
        inWords(key, values.value ?? value),
      ),
      is_own && checkbox("reset", "Return to the default"),
      DELETING.test(key) &&
        notice("warning", "Records that the new value no longer keeps are deleted for good."),
    ],
    submit: async (values) => {
      await call("POST", path, { [key]: values.reset ? null : values.value });
      view.refresh();
      return `Changed ${key}.`;
    },
  });
}
