// One connector: its tasks, topics and settings.

import { call, url } from "../api.js";
import { attempt, confirmDestruction, openDialog } from "../components/dialog.js";
import { watchFindings } from "../components/findings.js";
import { field, textArea } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { plainTable } from "../components/table.js";
import {
  badge,
  button,
  card,
  facts,
  few,
  link,
  muted,
  padded,
  pageHeader,
  stateBadge,
} from "../components/widgets.js";
import { UNKNOWN, words } from "../format.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";
import { configOf, stateOf } from "./connectors.js";

/** @import { ConnectorStatus } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** @type {Page} */
export function connectorPage(view) {
  const name = view.get("name");
  const path = url`/connectors/${name}`;
  /** @type {Resource<ConnectorStatus>} */
  const status = view.watch(`${path}/status`);
  /** @type {Resource<Record<string, string>>} */
  const config = view.watch(`${path}/config`, 15_000);
  /** @type {Resource<Record<string, { topics: string[] }>>} */
  const used = view.watch(`${path}/topics`, 15_000);
  const findings = watchFindings(view, "connector", name);

  /** @param {string} label @param {string} method @param {string} verb @param {string} done */
  const control = (label, method, verb, done) =>
    button(label, () =>
      attempt(() => call(method, `${path}/${verb}`).then(() => view.refresh()), `${done} ${name}.`),
    );
  /** @param {ConnectorStatus} connector */
  const actions = ({ connector }) => [
    button("Delete", () => deleteConnector(path, name), { look: "danger" }),
    connector.state === "RUNNING"
      ? control("Pause", "PUT", "pause", "Paused")
      : control("Resume", "PUT", "resume", "Resumed"),
    connector.state === "RUNNING" && control("Restart", "POST", "restart?includeTasks=true", "Restarted"),
  ];
  /** @param {ConnectorStatus} connector @param {string[]} topics */
  const reach = ({ type }, topics) =>
    padded(
      facts([
        [
          type === "sink" ? "Reads" : "Writes",
          topics.length > 0
            ? few(
                topics.map((it) => link(pageOf.topic(it), it)),
                30,
              )
            : muted("No topic yet"),
        ],
        ["Data flow", link(url`/ui/flow?q=${name}`, "What it is connected to")],
        ...(type === "sink"
          ? [
              /** @type {[string, HTMLElement]} */ ([
                "Lag",
                link(pageOf.group(`connect-${name}`), `Group connect-${name}`),
              ]),
            ]
          : []),
      ]),
    );
  return () => [
    pageHeader(name, {
      parent: ["/ui/connectors", "Connectors"],
      badges: status.value && [stateBadge(stateOf(status.value)), badge(words(status.value.type))],
      actions: status.value && actions(status.value),
    }),
    loaded(status, (it) => [
      findings.render(),
      card("Tasks", taskTable(it)),
      card(
        "Topics",
        loaded(used, (all) => reach(it, Object.values(all)[0]?.topics ?? [])),
      ),
      card(
        "Settings",
        loaded(config, settingTable),
        config.value && button("Edit", () => edit(view, path, config.value), { look: "small" }),
      ),
    ]),
  ];
}

/** @param {ConnectorStatus} status */
function taskTable({ tasks }) {
  if (tasks.length === 0) return empty("connector", "No tasks", "A stopped connector has none.");
  return plainTable("Tasks", tasks, [
    { title: "Task", value: (it) => it.id },
    { title: "State", cell: (it) => stateBadge(it.state) },
    { title: "Runs on", value: (it) => it.worker_id.replace("node-", "Node ") || UNKNOWN },
    { title: "Error", value: (it) => it.trace ?? UNKNOWN, look: "wrap" },
  ]);
}

/** @param {Record<string, string>} config */
function settingTable(config) {
  return plainTable("Settings", Object.entries(config), [
    { title: "Key", value: ([key]) => key, look: "mono" },
    { title: "Value", value: ([, value]) => value, look: "mono wrap" },
  ]);
}

/** @param {View} view @param {string} path @param {Record<string, string>} [config] */
function edit(view, path, config) {
  openDialog({
    title: "Change the settings",
    action: "Save and restart",
    isWide: true,
    body: () =>
      field(
        "Settings",
        textArea("config", JSON.stringify(config, null, 2), { rows: 16 }),
        "[hidden] keeps the secret that is stored. The connector will run with your rights.",
      ),
    submit: async (values) => {
      await call("PUT", `${path}/config`, configOf(values.config));
      view.refresh();
      return "Saved the settings.";
    },
  });
}

/** @param {string} path @param {string} name */
function deleteConnector(path, name) {
  confirmDestruction({
    title: `Delete ${name}?`,
    action: "Delete connector",
    consequence: "Its tasks end and its settings go. Its topics and offsets stay.",
    submit: async () => {
      await call("DELETE", path);
      navigate("/ui/connectors");
      return `Deleted ${name}.`;
    },
  });
}
