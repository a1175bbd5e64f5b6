// Logins and ACLs, on the secured cluster.

import assert from "node:assert/strict";

import { eventually, secured } from "./nodes.js";

/** @param {import("./browser.js").Tab} tab @param {string} user */
async function logIn(tab, user, password = `${user}-secret`) {
  await tab.named("heading", "Log in").waitFor();
  await tab.fill({ User: user, Password: password });
  await tab.page.keyboard.press("Enter");
}

/** @type {import("./run.js").Checks} */
export const checks = {
  async "a login leads to the page that was asked for, and is asked for again when it ends"(tab) {
    await tab.open(secured, "/ui/nodes");
    await logIn(tab, "operator", "wrong");
    await tab.see("was not accepted");
    await logIn(tab, "operator");
    await tab.row("Controller").waitFor();
    await tab.named("table", "Shares").getByText("Node 3").waitFor();
    await tab.page.reload();
    await tab.press("Log out");
    await tab.named("heading", "Log in").waitFor();
    await tab.page.reload();

    await logIn(tab, "operator");
    await tab.row("Controller").waitFor();
    await tab.page.context().clearCookies();
    await tab.named("heading", "Log in").waitFor();
  },

  async "a node that the others cannot do without is not removed"(tab) {
    await tab.open(secured, "/ui/topics");
    await logIn(tab, "operator");
    await tab.press("New topic");
    await tab.submit("Create topic", { Name: "everywhere", Replicas: "3" });
    await tab.follow("Nodes");
    await tab.press("Remove node 3");
    await tab.fill({ "Type 3 to confirm": "3" });
    await tab.press("Remove node");
    await tab.dialog
      .getByRole("alert")
      .getByText(/replica/)
      .waitFor();
  },

  async "balancing asks first, and then spreads a topic"(tab) {
    await tab.open(secured, "/ui/nodes");
    await logIn(tab, "operator");
    await tab.row("Controller").waitFor();
    await tab.page.request.post(`${secured.url}/api/v1/balance/unpin`, { data: { topic: "lopsided" } });
    await tab.page.reload();
    await tab.press("Balance now");
    await tab.submit("Balance");
    await eventually("the topic has several leaders", async () => {
      const { layout } = await (await tab.page.request.get(`${secured.url}/api/v1/topics/lopsided`)).json();
      return layout.some((/** @type {{ leader: number }} */ it) => it.leader > 1);
    });
  },

  async "a denied user is told so, and sees only what an ACL allows"(tab) {
    await tab.open(secured, "/ui/topics");
    await logIn(tab, "operator");
    for (const name of ["shared-news", "salaries"]) {
      await tab.follow("Topics");
      await tab.press("New topic");
      await tab.submit("Create topic", { Name: name });
    }
    await tab.follow("Users");
    await tab.press("New user");
    await tab.submit("Create user", { Name: "guest", Password: "guest-secret" });
    await tab.row("guest").waitFor();
    await tab.follow("ACLs");
    await tab.press("New ACL");
    await tab.submit("Create ACL", {
      Principal: "User:guest",
      Operation: "Describe",
      "Resource name": "shared-",
      Match: "Names that begin with it",
    });
    await tab.row("User:guest").getByText("Prefix").waitFor();
    await tab.press("Log out");

    await logIn(tab, "guest");
    await tab.see("You do not have access");
    await tab.follow("Topics");
    await tab.row("shared-news").waitFor();
    assert.equal(await tab.page.locator("tbody tr").count(), 1);
    await tab.follow("shared-news");
    await tab.press("Delete");
    await tab.fill({ "Type shared-news to confirm": "shared-news" });
    await tab.press("Delete topic");
    await tab.dialog.getByRole("alert").waitFor();
    for (const path of [
      "",
      "nodes",
      "topics/salaries",
      "topics/shared-news/records",
      "connectors",
      "mirrors",
      "users",
    ]) {
      await tab.open(secured, `/ui/${path}`);
      await tab.see("You do not have access");
    }

    await tab.press("Log out");
    await logIn(tab, "operator");
    await tab.press("Delete guest");
    await tab.submit("Delete user");
    await tab.row("guest").waitFor({ state: "detached" });
    await tab.follow("ACLs");
    await tab.row("User:guest").getByRole("button").click();
    await tab.submit("Delete ACL");
    await tab.row("User:guest").waitFor({ state: "detached" });
  },
};
