// Shown in place of any page when the node asks for a login, so the address survives it.

import { ApiError, call, messageOf } from "../api.js";
import { field, input, valuesOf } from "../components/form.js";
import { brand } from "../components/shell.js";
import { button, notice } from "../components/widgets.js";
import { h } from "../dom.js";

/** @import { Page } from "../view.js" */

/** @param {() => unknown} enter @returns {Page} */
export const loginPage = (enter) => (view) => {
  let [hasToken, fault] = [false, ""];
  const focus = () => document.querySelector("input")?.focus();
  queueMicrotask(focus);

  /** @param {Event & { target: HTMLFormElement }} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await call("POST", "/api/v1/session", valuesOf(event.target));
      enter();
    } catch (error) {
      const isWrong = error instanceof ApiError && error.status === 401;
      fault = isWrong
        ? `The ${hasToken ? "token" : "user or the password"} was not accepted.`
        : messageOf(error);
      view.redraw();
    }
  };
  const changeWay = () => {
    [hasToken, fault] = [!hasToken, ""];
    view.redraw();
    focus();
  };
  const isExposed = !isSecureContext;

  return () =>
    h(
      "main.alone",
      {},
      h(
        "form.login.card",
        { onsubmit, method: "post" },
        brand(),
        h("div", {}, h("h1", {}, "Log in"), h("p.muted", {}, "Use the same login as your Kafka clients.")),
        isExposed &&
          notice(
            "warning",
            "This page is not encrypted, so others on the network could read what you enter.",
          ),
        hasToken
          ? field("Token", input("token", { type: "password", required: true }))
          : [
              field("User", input("user", { autocomplete: "username", required: true })),
              field(
                "Password",
                input("password", { type: "password", autocomplete: "current-password", required: true }),
              ),
            ],
        fault && notice("critical", fault),
        h("button.button.primary", { type: "submit" }, "Log in"),
        button(hasToken ? "Use a password instead" : "Use a token instead", changeWay, { look: "quiet" }),
      ),
    );
};
