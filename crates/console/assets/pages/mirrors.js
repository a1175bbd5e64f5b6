// All mirrors, and creating one after a dry run.

import { call } from "../api.js";
import { openDialog } from "../components/dialog.js";
import { checkbox, field, fieldRow, input, pairsOf, textArea } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, nameColumn, table } from "../components/table.js";
import { button, facts, few, padded, pageHeader, stateBadge } from "../components/widgets.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";

/** @import { Values } from "../components/form.js" */
/** @import { Mirror } from "../types.js" */
/** @import { Page, Resource } from "../view.js" */

/** Unlike a connector, a mirror never stops by anybody's wish. @param {string} state */
export const mirrorState = (state) => stateBadge(state, state === "stopped" ? "critical" : undefined);

/** @type {Page} */
export function mirrorsPage(view) {
  /** @type {Resource<{ mirrors: Mirror[] }>} */
  const answer = view.watch("/api/v1/mirrors");
  return () => [
    pageHeader("Mirrors", {
      about: "Copies of another cluster's topics, with every record at its own offset.",
      actions: button("New mirror", createMirror, { look: "primary", picture: "plus" }),
    }),
    loaded(answer, ({ mirrors }) =>
      h(
        "div.card",
        {},
        table(view, mirrors, {
          name: "mirrors",
          key: (it) => it.name,
          search: (it) => it.name,
          sort: "Name",
          none: empty(
            "mirror",
            "No mirrors yet",
            "Use one to move from Apache Kafka, or to keep a standby cluster. Consumers can change over and go on where they were.",
          ),
          columns: [
            nameColumn("Name", (it) => it.name, pageOf.mirror),
            { title: "State", value: (it) => it.state, cell: (it) => mirrorState(it.state) },
            { title: "Source", value: (it) => it.source, look: "mono wrap" },
            { title: "Topics", value: (it) => it.topics, look: "mono wrap" },
            figureColumn("Behind by", (it) => it.lag_seconds, duration),
            figureColumn("Lag", (it) => it.lag),
          ],
        }),
      ),
    ),
  ];
}

function createMirror() {
  /** @param {Values} values @param {boolean} dry_run @returns {Promise<{ topics: string[], not_carried: string[] }>} */
  const create = ({ name, source, topics, client, groups, acls, schemas }, dry_run) =>
    call("POST", "/api/v1/mirrors", {
      name,
      source,
      topics,
      dry_run,
      client: Object.fromEntries(pairsOf(client)),
      groups: Boolean(groups),
      acls: Boolean(acls),
      schemas: Boolean(schemas),
    });
  openDialog({
    title: "New mirror",
    action: "Create mirror",
    isWide: true,
    body: () => [
      fieldRow(
        field("Name", input("name", { required: true })),
        field("Source", input("source", { required: true, placeholder: "HOST:PORT" })),
      ),
      field(
        "Topics",
        input("topics", { required: true, value: ".*" }),
        "A regular expression for whole names.",
      ),
      field(
        "TLS and login",
        textArea("client", "", { rows: 3, placeholder: "security.protocol=SASL_SSL" }),
        "Kafka's client keys, one key=value on each line.",
      ),
      fieldRow(
        [
          ["groups", "Carry groups' offsets"],
          ["acls", "Carry ACLs"],
          ["schemas", "Carry schemas"],
        ].map(([name, label]) => checkbox(name, label, { checked: true })),
      ),
    ],
    preview: async (values) => {
      const { topics, not_carried } = await create(values, true);
      return padded(
        facts([
          ["Copies", topics.length > 0 ? few(topics, 20) : "No topic matches yet"],
          ["Leaves out", not_carried.length > 0 ? not_carried.map((it) => h("p", {}, it)) : "Nothing"],
        ]),
      );
    },
    submit: async (values) => {
      await create(values, false);
      navigate(pageOf.mirror(values.name));
      return `Created ${values.name}.`;
    },
  });
}
