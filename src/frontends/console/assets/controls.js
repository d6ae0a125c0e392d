// The form controls that the views share.

import { el, newId } from "./dom.js";

/**
 * Ignores the second click of a double click, even if the first was on another button.
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Record<string, unknown>} [attributes]
 * @returns {HTMLButtonElement}
 */
export function button(label, onclick, attributes = {}) {
  const once = (event) => (event.detail > 1 ? event.preventDefault() : onclick(event));
  return el("button", { type: "button", onclick: once, ...attributes }, label);
}

/**
 * @param {string} label
 * @param {"primary" | "danger"} style
 * @returns {HTMLButtonElement} It submits its form, but only once for a double click.
 */
export function submitButton(label, style) {
  return button(label, () => {}, { type: "submit", class: style });
}

/**
 * A collapsed part of a form. It opens on an invalid control, so that the browser can say why.
 * @param {import("./dom.js").Child} summary
 * @param {...import("./dom.js").Child} content
 * @returns {HTMLDetailsElement}
 */
export function disclosure(summary, ...content) {
  const details = el("details", {}, el("summary", {}, summary), content);
  details.addEventListener("invalid", () => (details.open = true), { capture: true });
  return details;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string | HTMLElement} [hint]
 * @returns {HTMLElement}
 */
export function field(label, control, hint) {
  control.id = newId();
  const note = hint && el("p.hint", { id: newId() }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return el("div.field", {}, el("label", { for: control.id }, label), control, note);
}

/**
 * @param {Record<string, string>} options Labels by value.
 * @param {Record<string, unknown>} [attributes]
 * @returns {HTMLSelectElement}
 */
export function select(options, attributes = {}) {
  const items = Object.entries(options).map(([value, label]) => el("option", { value }, label));
  return el("select", attributes, items);
}

/**
 * Radio buttons that look like one control. The first is chosen.
 * @param {string} legend
 * @param {string} name The form's `elements[name].value` is the choice.
 * @param {Record<string, string>} options Labels by value.
 * @returns {HTMLElement}
 */
export function segments(legend, name, options) {
  const items = Object.entries(options).map(([value, label], index) =>
    el("label", {}, el("input", { type: "radio", name, value, checked: index === 0 }), label),
  );
  return el("fieldset.field", {}, el("legend", {}, legend), el("div.segments", {}, items));
}

/**
 * @param {Record<string, unknown>} attributes
 * @returns {HTMLInputElement}
 */
export function toggle(attributes) {
  return el("input.switch", { type: "checkbox", role: "switch", ...attributes });
}
