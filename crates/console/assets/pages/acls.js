// Who may do what.

import { call } from "../api.js";
import { confirmDestruction, openDialog } from "../components/dialog.js";
import { field, fieldRow, input, select } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { table } from "../components/table.js";
import { badge, button, pageHeader } from "../components/widgets.js";
import { h } from "../dom.js";
import { words } from "../format.js";

/** @import { Acl } from "../types.js" */
/** @import { Page, Resource, View } from "../view.js" */

/** The operations that mean something on each type of resource. @type {Record<string, string[]>} */
const OPERATIONS = {
  Topic: ["Read", "Write", "Create", "Delete", "Alter", "Describe", "DescribeConfigs", "AlterConfigs", "All"],
  Group: ["Read", "Delete", "Describe", "DescribeConfigs", "AlterConfigs", "All"],
  TransactionalId: ["Write", "Describe", "All"],
  Cluster: [
    "Describe",
    "Alter",
    "Create",
    "DescribeConfigs",
    "AlterConfigs",
    "IdempotentWrite",
    "ClusterAction",
    "All",
  ],
};

/** @param {Acl} acl */
const isAllowing = (acl) => words(acl.permission) === "Allow";

/** @param {Acl} acl */
function sentence(acl) {
  const [type, name] = [words(acl.resource_type).toLowerCase(), acl.resource_name];
  const named = name === "*" ? `every ${type}` : `the ${type} ${name}`;
  const resource =
    type === "cluster"
      ? "the cluster"
      : words(acl.pattern) === "Prefixed"
        ? `every ${type} that begins with ${name}`
        : named;
  return `${isAllowing(acl) ? "Allows" : "Denies"} ${acl.principal} ${acl.operation} on ${resource}${acl.host === "*" ? "" : `, from ${acl.host}`}`;
}

/** @type {Page} */
export function aclsPage(view) {
  /** @type {Resource<{ is_enforced: boolean, acls: Acl[] }>} */
  const answer = view.watch("/api/v1/acls", 10_000);
  return () => [
    pageHeader("ACLs", {
      about: "Who may do what, over the Kafka protocol and in this console. A denial wins over every grant.",
      actions:
        answer.value?.is_enforced &&
        button("New ACL", () => createAcl(view), { look: "primary", picture: "plus" }),
    }),
    loaded(answer, ({ is_enforced, acls }) =>
      h(
        "div.card",
        {},
        is_enforced
          ? aclTable(view, acls)
          : empty("shield", "Everybody may do everything", [
              "This cluster enforces no ACLs. To turn them on, set ",
              h("code", {}, "authorizer.class.name"),
              " and ",
              h("code", {}, "super.users"),
              " on every node.",
            ]),
      ),
    ),
  ];
}

/** @param {View} view @param {Acl[]} acls */
function aclTable(view, acls) {
  return table(view, acls, {
    name: "ACLs",
    key: (it) => JSON.stringify(it),
    search: (it) => Object.values(it).join(" "),
    sort: "Principal",
    none: empty(
      "shield",
      "No ACLs yet",
      "Until there are, only super users may do anything, unless allow.everyone.if.no.acl.found is set.",
    ),
    columns: [
      { title: "Principal", value: (it) => it.principal, look: "name" },
      {
        title: "Permission",
        value: (it) => it.permission,
        cell: (it) => badge(words(it.permission), isAllowing(it) ? "good" : "critical"),
      },
      { title: "Operation", value: (it) => words(it.operation) },
      { title: "Type", value: (it) => words(it.resource_type) },
      {
        title: "Resource",
        value: (it) => it.resource_name,
        cell: (it) => [
          h("code", {}, it.resource_name),
          " ",
          words(it.pattern) === "Prefixed" && badge("Prefix"),
        ],
        look: "wrap",
      },
      { title: "Host", value: (it) => (it.host === "*" ? "Any" : it.host) },
      {
        title: "Actions",
        look: "buttons",
        cell: (it) =>
          button("Delete", () => deleteAcl(view, it), {
            look: "small danger",
            label: `Delete: ${sentence(it)}`,
          }),
      },
    ],
  });
}

/** @param {View} view */
function createAcl(view) {
  openDialog({
    title: "New ACL",
    action: "Create ACL",
    isWide: true,
    body: ({ resource_type = "Topic" }) => [
      fieldRow(
        field("Principal", input("principal", { required: true, placeholder: "User:alice" })),
        field("Host", input("host", { required: true, value: "*" })),
      ),
      fieldRow(
        field("Permission", select("permission", ["Allow", "Deny"])),
        field("Resource type", select("resource_type", Object.keys(OPERATIONS))),
        field("Operation", select("operation", OPERATIONS[resource_type])),
      ),
      resource_type !== "Cluster" &&
        fieldRow(
          field(
            "Resource name",
            input("resource_name", { required: true, placeholder: "A name, or * for all" }),
          ),
          field(
            "Match",
            select("pattern", [
              ["Literal", "This name"],
              ["Prefixed", "Names that begin with it"],
            ]),
          ),
        ),
    ],
    submit: async (values) => {
      await call("POST", "/api/v1/acls", { resource_name: "kafka-cluster", pattern: "Literal", ...values });
      view.refresh();
      return "Created the ACL.";
    },
  });
}

/** @param {View} view @param {Acl} acl */
function deleteAcl(view, acl) {
  confirmDestruction({
    title: "Delete this ACL?",
    action: "Delete ACL",
    consequence: `${sentence(acl)}. Open connections feel the change at their next request.`,
    submit: async () => {
      await call("POST", "/api/v1/acls/delete", acl);
      view.refresh();
      return "Deleted the ACL.";
    },
  });
}
