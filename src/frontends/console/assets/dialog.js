// A modal form. The browser's own dialog keeps the focus inside, and gives it back on closing.

import { button, submitButton } from "./controls.js";
import { el, fill, newId } from "./dom.js";
import { failure, toast } from "./notices.js";

/** @typedef {() => Promise<import("./dom.js").Child | void>} Work It may return a notice. */

/**
 * @param {object} options
 * @param {string} options.title
 * @param {import("./dom.js").Child} options.content
 * @param {string} [options.action] The label of the button that submits; without it, there is none.
 * @param {(signal: AbortSignal) => Promise<unknown>} [options.submit] If it rejects, the dialog
 *   stays and says why. The signal is aborted if the user closes the dialog in the meantime.
 * @param {boolean} [options.destructive]
 * @param {import("./dom.js").Child} [options.aside] Stands across from the buttons.
 * @returns {HTMLDialogElement & {attempt: (work: Work) => Promise<void>}} `attempt` runs another
 *   action of the dialog in the same way as `submit`, but leaves it open.
 */
export function openDialog({ title, content, action, submit, destructive, aside }) {
  const [titleId, errors] = [newId(), el("div.errors")];
  const cancelled = new AbortController();
  const cancel = button(action ? "Cancel" : "Close", () => {
    cancelled.abort();
    dialog.close();
  });
  const confirm = action && submitButton(action, destructive ? "danger" : "primary");
  const form = el(
    "form",
    { onsubmit, autocomplete: "off" },
    el("h2", { id: titleId }, title),
    el("div.content", {}, content),
    errors,
    el("footer", {}, aside, el("div.actions", {}, cancel, confirm)),
  );
  const dialog = el("dialog", { "aria-labelledby": titleId, onclose: () => dialog.remove() }, form);
  dialog.addEventListener("cancel", () => cancelled.abort());

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (submit) attempt(() => submit(cancelled.signal).then(() => dialog.close()));
  }

  /** @param {Work} work One runs at a time, and the dialog shows its failure. */
  async function attempt(work) {
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(errors);
    try {
      fill(errors, await work());
    } catch (error) {
      if (dialog.open) fill(errors, failure(error));
      else if (error.name !== "AbortError") toast(error.message);
    } finally {
      form.ariaBusy = null;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return Object.assign(dialog, { attempt });
}
