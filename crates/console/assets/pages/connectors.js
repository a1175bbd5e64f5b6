// All connectors, and creating one.

import { ApiError, call, get, url } from "../api.js";
import { attempt, openDialog } from "../components/dialog.js";
import { field, fieldRow, input, select, textArea } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { nameColumn, table } from "../components/table.js";
import { button, muted, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { UNKNOWN, words } from "../format.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";

/** @import { ConnectorStatus } from "../types.js" */
/** @import { Page, Resource } from "../view.js" */
/** @typedef {{ status: ConnectorStatus, info?: { config: Record<string, string> } }} Listed */
/** @typedef {{ name: string, type: string, summary: string, guarantee: string }} Plugin */
/** @typedef {{ name: string, required: boolean, default_value: string | null, documentation: string }} PluginSetting */

/** A connector runs even while all its tasks fail. @param {ConnectorStatus} status */
export const stateOf = ({ connector, tasks }) =>
  tasks.some((it) => it.state === "FAILED") ? "FAILED" : connector.state;

/** @type {Page} */
export function connectorsPage(view) {
  // Configurations need a right of their own, without which the list lacks only the plugins.
  const load = () =>
    get("/connectors?expand=status&expand=info", view.signal).catch((error) => {
      if (error instanceof ApiError && error.status === 403)
        return get("/connectors?expand=status", view.signal);
      throw error;
    });
  /** @type {Resource<Record<string, Listed>>} */
  const answer = view.watch(load);
  return () => [
    pageHeader("Connectors", {
      about: "Sources bring records in, and sinks take them out.",
      actions: button("New connector", () => attempt(createConnector), { look: "primary", picture: "plus" }),
    }),
    loaded(answer, (all) =>
      h(
        "div.card",
        {},
        table(view, Object.values(all), {
          name: "connectors",
          key: (it) => it.status.name,
          search: (it) => it.status.name,
          sort: "Name",
          none: empty(
            "connector",
            "No connectors yet",
            "Connect a database, files, an object store, a message queue or HTTP, with nothing else to deploy.",
          ),
          columns: [
            nameColumn("Name", (it) => it.status.name, pageOf.connector),
            { title: "Type", value: (it) => words(it.status.type) },
            {
              title: "Plugin",
              value: (it) => it.info?.config["connector.class"]?.split(".").at(-1) ?? UNKNOWN,
              look: "mono",
            },
            {
              title: "Tasks",
              cell: ({ status: { tasks } }) =>
                `${tasks.filter((it) => it.state === "RUNNING").length} of ${tasks.length} running`,
            },
            {
              title: "State",
              value: (it) => stateOf(it.status),
              cell: (it) => stateBadge(stateOf(it.status)),
            },
          ],
        }),
      ),
    ),
  ];
}

/** JSON, because a value may have line breaks. @param {string} text @returns {Record<string, string>} */
export function configOf(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (cause) {
    throw new Error(`The settings are not JSON: ${cause instanceof Error ? cause.message : cause}`, {
      cause,
    });
  }
}

async function createConnector() {
  /** @type {Plugin[]} */
  const plugins = await get("/connector-plugins");
  /** @type {PluginSetting[][]} */
  const settings = await Promise.all(plugins.map((it) => get(url`/connector-plugins/${it.name}/config`)));
  openDialog({
    title: "New connector",
    action: "Create connector",
    isWide: true,
    body: (values) => {
      const chosen = Math.max(
        0,
        plugins.findIndex((it) => it.name === values.plugin),
      );
      const own = settings[chosen].filter((it) => it.name !== "name" && it.name !== "connector.class");
      const needed = own.filter((it) => it.required || it.name === "topics").map((it) => [it.name, ""]);
      return [
        fieldRow(
          field("Name", input("name", { required: true })),
          field(
            "Plugin",
            select(
              "plugin",
              plugins.map((it) => it.name),
            ),
          ),
        ),
        h(
          "p.muted",
          {},
          `${plugins[chosen].summary} Delivery: ${plugins[chosen].guarantee.replaceAll("-", " ")}.`,
        ),
        // A text area follows its default text until somebody types in it.
        field(
          "Settings",
          textArea("config", JSON.stringify(Object.fromEntries(needed), null, 2), { rows: 8 }),
          "JSON. The node checks them, and tries the other side, before it stores them.",
        ),
        h(
          "details",
          {},
          h("summary", {}, `All ${own.length} settings`),
          h(
            "dl.glossary",
            {},
            own.map((it) => [
              h("dt", {}, it.name, it.default_value && muted(` = ${it.default_value}`)),
              h("dd", {}, it.documentation),
            ]),
          ),
        ),
      ];
    },
    submit: async ({ name, plugin, config }) => {
      await call("POST", "/connectors", { name, config: { "connector.class": plugin, ...configOf(config) } });
      navigate(pageOf.connector(name));
      return `Created ${name}.`;
    },
  });
}
