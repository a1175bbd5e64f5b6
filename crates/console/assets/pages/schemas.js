// The registry's subjects, and registering a schema.

import { call, url } from "../api.js";
import { openDialog } from "../components/dialog.js";
import { field, fieldRow, input, select, textArea } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { figureColumn, nameColumn, table } from "../components/table.js";
import { badge, button, pageHeader } from "../components/widgets.js";
import { h } from "../dom.js";
import { pageOf } from "../links.js";
import { navigate } from "../view.js";

/** @import { Page, Resource } from "../view.js" */
/** @typedef {{ subject: string, version: number, id: number, schema: string, schemaType?: string, references?: { name: string, subject: string, version: number }[] }} Schema */

/** @type {Record<string, string>} */
const TYPES = { AVRO: "Avro", PROTOBUF: "Protobuf", JSON: "JSON Schema" };

/** @param {Schema} schema */
export const typeOf = (schema) => TYPES[schema.schemaType ?? "AVRO"];

/** @type {Page} */
export function schemasPage(view) {
  /** @type {Resource<Schema[]>} */
  const answer = view.watch("/schemas?latestOnly=true", 15_000);
  return () => [
    pageHeader("Schemas", {
      about: "The registry's subjects, each with its latest version.",
      actions: button("New schema", () => registerSchema(), { look: "primary", picture: "plus" }),
    }),
    loaded(answer, (schemas) =>
      h(
        "div.card",
        {},
        table(view, schemas, {
          name: "subjects",
          key: (it) => it.subject,
          search: (it) => it.subject,
          sort: "Subject",
          none: empty(
            "schema",
            "No schemas to show",
            `Register one here, or give your serializers schema.registry.url=${location.origin}.`,
          ),
          columns: [
            nameColumn("Subject", (it) => it.subject, pageOf.schema),
            { title: "Type", value: typeOf, cell: (it) => badge(typeOf(it)) },
            figureColumn("Version", (it) => it.version),
            figureColumn("Schema id", (it) => it.id, String),
          ],
        }),
      ),
    ),
  ];
}

/** @param {Schema} [earlier] The version to start from. */
export function registerSchema(earlier) {
  openDialog({
    title: earlier ? "New version" : "New schema",
    action: "Register",
    isWide: true,
    body: () => [
      fieldRow(
        field(
          "Subject",
          input("subject", {
            required: true,
            placeholder: "orders-value",
            value: earlier?.subject,
            readonly: Boolean(earlier),
          }),
        ),
        field("Type", select("schemaType", Object.entries(TYPES), earlier?.schemaType)),
      ),
      field(
        "Schema",
        textArea("schema", earlier?.schema ?? "", { rows: 16, required: true }),
        "It must be compatible with the subject's earlier versions.",
      ),
    ],
    submit: async ({ subject, schemaType, schema }) => {
      const { id } = await call("POST", url`/subjects/${subject}/versions`, {
        schemaType,
        schema,
        references: earlier?.references,
      });
      navigate(pageOf.schema(subject));
      return `Registered, with the id ${id}.`;
    },
  });
}
