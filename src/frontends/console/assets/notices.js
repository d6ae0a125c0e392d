// The ways in which the console tells its user something.

import { el, fill } from "./dom.js";

/** Long enough to read two lines. */
const TOAST_MS = 6000;
let toastTimer;

/**
 * @param {string} text
 * @param {"accent" | "good" | "warn" | "bad"} [tone]
 * @returns {HTMLElement}
 */
export function badge(text, tone) {
  return el("span.badge", { "data-tone": tone }, text);
}

/**
 * @param {"accent" | "warn" | "bad"} tone
 * @param {...import("./dom.js").Child} content
 * @returns {HTMLElement}
 */
export function notice(tone, ...content) {
  return el("div.notice", { "data-tone": tone, role: tone === "bad" && "alert" }, content);
}

/**
 * @param {Error} error
 * @returns {HTMLElement}
 */
export function failure(error) {
  return notice("bad", error.message);
}

/**
 * What stands where there is nothing to show.
 * @param {string} title
 * @param {import("./dom.js").Child} text
 * @param {...import("./dom.js").Child} actions
 * @returns {HTMLElement}
 */
export function blank(title, text, ...actions) {
  const row = actions.some(Boolean) && el("div.actions", {}, actions);
  return el("div.card.blank", {}, el("h2", {}, title), el("p", {}, text), row);
}

/**
 * Says briefly that something is done.
 * @param {string} text
 */
export function toast(text) {
  const region = fill(document.getElementById("toast"), el("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(region), TOAST_MS);
}

/**
 * @param {string} title
 * @param {string} text
 * @param {...import("./dom.js").Child} actions
 * @returns {HTMLElement} The top of a view.
 */
export function heading(title, text, ...actions) {
  const words = el("div", {}, el("h1", { tabindex: -1 }, title), el("p", {}, text));
  return el("div.heading", {}, words, el("div.actions", {}, actions));
}
