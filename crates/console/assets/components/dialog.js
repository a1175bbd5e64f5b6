// Dialogs, and the brief messages that follow them. The browser's own `dialog` keeps and returns the focus.

import { messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { field, input, valuesOf } from "./form.js";
import { icon } from "./icons.js";
import { button, notice } from "./widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Values } from "./form.js" */

/** @param {string} text @param {"good" | "critical"} tone */
function toast(text, tone = "good") {
  const message = h("div.toast", { class: tone }, icon(tone), text);
  document.getElementById("toasts")?.append(message);
  setTimeout(() => message.remove(), tone === "good" ? 5000 : 12_000);
}

/** For an action that needs no dialog. @param {() => Promise<unknown>} action @param {string} [success] */
export async function attempt(action, success) {
  try {
    await action();
    if (success) toast(success);
  } catch (error) {
    toast(messageOf(error), "critical");
  }
}

/**
 * @param {{ title: string, action: string, body: (values: Values) => Child, submit: (values: Values) => Promise<string>,
 *   preview?: (values: Values) => Promise<Child>, isDestructive?: boolean, isWide?: boolean }} options `body` is
 *   drawn again after each input. `submit` gives the message of success. With a `preview`, the action is offered
 *   only for values that have been previewed.
 */
export function openDialog({ title, action, body, submit, preview, isDestructive, isWide }) {
  /** @type {{ of: string, content: Child } | undefined} */
  let previewed;
  let [isBusy, fault] = [false, ""];
  const isReady = () => !preview || previewed?.of === JSON.stringify(valuesOf(form));

  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const values = valuesOf(form);
    [isBusy, fault] = [true, ""];
    draw();
    try {
      if (preview && !isReady()) {
        previewed = { of: JSON.stringify(values), content: await preview(values) };
      } else {
        toast(await submit(values));
        dialog.close();
      }
    } catch (error) {
      fault = messageOf(error);
      if (!dialog.open) toast(fault, "critical");
    }
    isBusy = false;
    draw();
  };
  const draw = () => {
    const look = isDestructive && isReady() ? "destructive" : "primary";
    patch(form, [
      h("h2", {}, title),
      h(
        "div.dialog-body",
        {},
        body(valuesOf(form)),
        isReady() && previewed && h("div.preview", { role: "status" }, previewed.content),
      ),
      fault && notice("critical", fault),
      h(
        "div.dialog-footer",
        {},
        button("Cancel", () => dialog.close()),
        h(
          "button.button",
          { type: "submit", class: look, "aria-busy": isBusy },
          isReady() ? action : "Preview",
        ),
      ),
    ]);
  };
  const form = /** @type {HTMLFormElement} */ (h("form", { onsubmit, oninput: draw }));
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { class: isWide && "wide", "aria-label": title, onclose: () => dialog.remove() }, form)
  );
  draw();
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {{ title: string, action: string, consequence: Child, typed?: string, submit: (values: Values) => Promise<string>,
 *   fields?: () => Child }} options `typed` must be typed first, where records would be lost.
 */
export function confirmDestruction({ title, action, consequence, typed, fields, submit }) {
  openDialog({
    title,
    action,
    isDestructive: true,
    body: () => [
      h("p", {}, consequence),
      fields?.(),
      typed && field(`Type ${typed} to confirm`, input("typed", { required: true })),
    ],
    submit: async (values) => {
      if (typed && values.typed !== typed) throw new Error(`That is not ${typed}. Nothing was changed.`);
      return submit(values);
    },
  });
}
