// Asks for the key, and explains a view that the key does not open.

import { call, session } from "./api.js";
import { button, field } from "./controls.js";
import { openDialog } from "./dialog.js";
import { el } from "./dom.js";
import { blank, failure } from "./notices.js";

/** @type {HTMLDialogElement | undefined} */
let prompt;

/** Opens the prompt, unless it is open. */
export function askForKey() {
  if (prompt?.open) return;
  const input = el("input", { type: "password", required: true, autocomplete: "off" });
  const hint = "Kept in this tab until you close it. A key with the role route opens only Try.";
  prompt = openDialog({
    title: session.key ? "Use another key" : "This router needs a key",
    content: field("API key", input, hint),
    aside: session.key && button("Forget key", () => session.changeKey(null)),
    action: "Continue",
    submit: (signal) => adopt(input.value.trim(), signal),
  });
}

/**
 * @param {string} key
 * @param {AbortSignal} signal
 */
async function adopt(key, signal) {
  if (!/^[ -~]+$/.test(key)) throw new Error("a key has only ASCII characters; paste it again");
  await call("GET", "key", { key, signal });
  session.changeKey(key);
}

/**
 * @param {import("./api.js").Problem} problem Why a view for admins could not be loaded.
 * @returns {HTMLElement}
 */
export function unavailable(problem) {
  const enter = (label) => button(label, askForKey, { class: "primary" });
  if (problem.status === 401) {
    return blank("A key is needed", "Enter an admin key to see this view.", enter("Enter a key"));
  }
  if (problem.status === 403) {
    const text = "Your key can route requests in Try. This view needs one with the role admin.";
    return blank("For admin keys only", text, enter("Use another key"));
  }
  return failure(problem);
}
