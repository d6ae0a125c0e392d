// Shows the view that the address names. Views are kept, so each is as it was left.

import { agentsView } from "./agents/view.js";
import { session } from "./api.js";
import { decisionsView } from "./decisions/view.js";
import { fill } from "./dom.js";
import { askForKey } from "./key.js";
import { learningView } from "./learning/view.js";
import { tryView } from "./try/view.js";

/** @typedef {{title: string, element: HTMLElement, refresh: () => unknown}} View */

/** @type {Map<string, View>} */
const views = new Map([
  ["#try", tryView()],
  ["#agents", agentsView()],
  ["#decisions", decisionsView()],
  ["#learning", learningView()],
]);
const keyButton = document.getElementById("key");

/** @returns {View} The one that is now shown. */
function show() {
  const hash = views.has(location.hash) ? location.hash : "#try";
  const view = views.get(hash);
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === hash ? "page" : null;
  }
  document.title = `${view.title} · decision-router`;
  keyButton.hidden &&= !session.key;
  if (!view.element.isConnected) fill(document.querySelector("main"), view.element);
  view.refresh();
  return view;
}

/**
 * An action often moves the focus to another button, which a repeating key would press as well.
 * @param {KeyboardEvent} event
 */
function ignoreHeldEnter(event) {
  if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) {
    event.preventDefault();
  }
}

keyButton.addEventListener("click", askForKey);
session.addEventListener("refused", () => {
  keyButton.hidden = false;
  askForKey();
});
// The Back button can restore a page from before the key was changed.
addEventListener("pageshow", () => session.isCurrent || session.restart());
addEventListener("keydown", ignoreHeldEnter);
addEventListener("hashchange", () => show().element.querySelector("h1").focus());
show();
