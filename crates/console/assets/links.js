// The address of each thing's page. A name that can be any text goes in the query.

import { url } from "./api.js";

/** @type {Record<string, (name: string) => string>} */
export const pageOf = {
  cluster: () => "/ui/nodes",
  node: () => "/ui/nodes",
  topic: (name) => url`/ui/topics/${name}`,
  group: (id) => url`/ui/group?id=${id}`,
  schema: (subject) => url`/ui/schema?subject=${subject}`,
  query: (id) => url`/ui/query?id=${id}`,
  connector: (name) => url`/ui/connector?name=${name}`,
  source: (name) => pageOf.connector(name),
  sink: (name) => pageOf.connector(name),
  mirror: (name) => url`/ui/mirror?name=${name}`,
};
