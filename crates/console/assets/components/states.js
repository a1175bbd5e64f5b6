// What a page shows in place of its content: while it loads, when there is none, and when it is refused.

import { ApiError, messageOf } from "../api.js";
import { h } from "../dom.js";
import { icon } from "./icons.js";
import { notice } from "./widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Resource } from "../view.js" */

/** @param {string} picture @param {string} title @param {Child} [advice] @param {Child} [action] */
export function empty(picture, title, advice, action) {
  return h("div.empty", {}, icon(picture), h("h3", {}, title), advice && h("p", {}, advice), action);
}

/** @param {unknown} error */
export function failure(error) {
  const [status, message] = [error instanceof ApiError ? error.status : 0, messageOf(error)];
  if (status === 403) {
    return empty(
      "lock",
      "You do not have access to this",
      message,
      h("p", {}, "An administrator can grant it on the ACLs page."),
    );
  }
  return status === 404
    ? empty("search", "Not found", message)
    : empty("warning", "This could not be loaded", message);
}

/** @template T @param {Resource<T>} resource @param {(value: T) => Child} render @returns {Child} */
export function loaded({ value, error }, render) {
  if (value === undefined) return error ? failure(error) : h("div.loading", { role: "status" }, "Loading…");
  return [
    Boolean(error) && notice("warning", h("b", {}, "These figures are out of date. "), messageOf(error)),
    render(value),
  ];
}
