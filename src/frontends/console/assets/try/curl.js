// A request as a shell command.

import { session } from "../api.js";
import { openDialog } from "../dialog.js";
import { el } from "../dom.js";
import { shellWord } from "../format.js";
import { toast } from "../notices.js";

/**
 * The key is named, never written out: commands end up in chats and shell histories.
 * @param {object} body
 * @returns {string}
 */
function curl(body) {
  const lines = [
    `curl ${shellWord(new URL("route", document.baseURI).href)}`,
    session.key && `-H "Authorization: Bearer $ROUTER_API_KEY"`,
    `-H 'Content-Type: application/json'`,
    `-d ${shellWord(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/** @param {object} request The body that was sent to `POST /route`, without `stream`. */
export async function copyAsCurl(request) {
  const command = curl(request);
  try {
    await navigator.clipboard.writeText(command);
    toast("Copied as curl");
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, unless they are on this machine.
    const text = el("textarea.code", { readonly: true, rows: 6, "aria-label": "Command" }, command);
    openDialog({ title: "Copy this command", content: text });
    text.select();
  }
}
