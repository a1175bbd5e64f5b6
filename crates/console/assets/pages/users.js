// The users whose SCRAM passwords the cluster keeps.

import { call, url } from "../api.js";
import { confirmDestruction, openDialog } from "../components/dialog.js";
import { field, input } from "../components/form.js";
import { empty, loaded } from "../components/states.js";
import { table } from "../components/table.js";
import { badge, button, link, notice, pageHeader } from "../components/widgets.js";
import { h } from "../dom.js";

/** @import { Page, Resource, View } from "../view.js" */
/** @typedef {{ name: string, mechanisms: string[] }} User */

/** @type {Page} */
export function usersPage(view) {
  /** @type {Resource<{ users: User[] }>} */
  const answer = view.watch("/api/v1/users", 10_000);
  /** @param {User} user */
  const actions = (user) => [
    button("Set password", () => setPassword(view, [], user), {
      look: "small",
      label: `Set password of ${user.name}`,
    }),
    button("Delete", () => deleteUser(view, user.name), {
      look: "small danger",
      label: `Delete ${user.name}`,
    }),
  ];
  return () => [
    pageHeader("Users", {
      about:
        "Who can log in with a SCRAM password. Certificates, tokens and PLAIN users are set in the nodes' settings.",
      actions:
        answer.value &&
        button("New user", () => setPassword(view, answer.value?.users ?? []), {
          look: "primary",
          picture: "plus",
        }),
    }),
    loaded(answer, ({ users }) =>
      h(
        "div.card",
        {},
        table(view, users, {
          name: "users",
          key: (it) => it.name,
          search: (it) => it.name,
          sort: "Name",
          none: empty(
            "user",
            "No users yet",
            "A user can log in on any listener that has SCRAM among its mechanisms.",
          ),
          columns: [
            { title: "Name", value: (it) => it.name, look: "name" },
            {
              title: "Mechanisms",
              cell: (it) =>
                h(
                  "div.row",
                  {},
                  it.mechanisms.map((name) => badge(name)),
                ),
            },
            { title: "Rights", cell: (it) => link(url`/ui/acls?q=${`User:${it.name}`}`, "Show ACLs") },
            { title: "Actions", cell: actions, look: "buttons" },
          ],
        }),
      ),
    ),
  ];
}

/** @param {View} view @param {User[]} others @param {User} [user] A new one without. */
function setPassword(view, others, user) {
  openDialog({
    title: user ? `Set the password of ${user.name}` : "New user",
    action: user ? "Set password" : "Create user",
    body: (values) => [
      !user && field("Name", input("name", { required: true })),
      others.some((it) => it.name === values.name) &&
        notice("warning", "This user exists. Its password would be replaced."),
      field(
        "Password",
        input("password", { type: "password", autocomplete: "new-password", required: true }),
      ),
      h("p.muted", {}, "It works with SCRAM-SHA-256 and SCRAM-SHA-512."),
    ],
    submit: async ({ name = user?.name, password }) => {
      await call("POST", "/api/v1/users", { name, password });
      view.refresh();
      return `Set the password of ${name}.`;
    },
  });
}

/** @param {View} view @param {string} name */
function deleteUser(view, name) {
  confirmDestruction({
    title: `Delete ${name}?`,
    action: "Delete user",
    consequence: "Clients can no longer log in with its passwords. Its ACLs stay.",
    submit: async () => {
      await call("DELETE", url`/api/v1/users?name=${name}`);
      view.refresh();
      return `Deleted ${name}.`;
    },
  });
}
