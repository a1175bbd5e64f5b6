// Which page an address shows.

import { aclsPage } from "./pages/acls.js";
import { connectorPage } from "./pages/connector.js";
import { connectorsPage } from "./pages/connectors.js";
import { flowPage } from "./pages/flow.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { mirrorPage } from "./pages/mirror.js";
import { mirrorsPage } from "./pages/mirrors.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { queriesPage, queryPage } from "./pages/queries.js";
import { schemaPage } from "./pages/schema.js";
import { schemasPage } from "./pages/schemas.js";
import { sqlPage } from "./pages/sql.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { usersPage } from "./pages/users.js";

/** @import { Page } from "./view.js" */

/** A route that each service adds, by which the OpenAPI document shows whether the node runs it. */
export const SERVICE_ROUTES = { registry: "/subjects", connect: "/connectors", sql: "/ksql" };

/**
 * `section` is the entry of the menu that the page belongs to.
 * @type {{ path: RegExp, section: string, page: Page, service?: keyof typeof SERVICE_ROUTES }[]}
 */
export const ROUTES = [
  { path: /^$/, section: "", page: overviewPage },
  { path: /^flow$/, section: "flow", page: flowPage },
  { path: /^nodes$/, section: "nodes", page: nodesPage },
  { path: /^topics$/, section: "topics", page: topicsPage },
  { path: /^topics\/([\w.-]+)(?:\/(records|groups|skew|settings))?$/, section: "topics", page: topicPage },
  { path: /^groups$/, section: "groups", page: groupsPage },
  { path: /^group$/, section: "groups", page: groupPage },
  { path: /^schemas$/, section: "schemas", page: schemasPage, service: "registry" },
  { path: /^schema$/, section: "schemas", page: schemaPage, service: "registry" },
  { path: /^sql$/, section: "sql", page: sqlPage, service: "sql" },
  { path: /^queries$/, section: "queries", page: queriesPage, service: "sql" },
  { path: /^query$/, section: "queries", page: queryPage, service: "sql" },
  { path: /^connectors$/, section: "connectors", page: connectorsPage, service: "connect" },
  { path: /^connector$/, section: "connectors", page: connectorPage, service: "connect" },
  { path: /^mirrors$/, section: "mirrors", page: mirrorsPage },
  { path: /^mirror$/, section: "mirrors", page: mirrorPage },
  { path: /^users$/, section: "users", page: usersPage },
  { path: /^acls$/, section: "acls", page: aclsPage },
];
