// Builds elements. Strings only ever become text nodes, so nothing that is shown can be markup.

/** @typedef {Node | string | false | null | undefined | Child[]} Child */

/**
 * @param {string} tag A tag name and any classes, as in `p.hint`.
 * @param {Record<string, unknown>} [attributes] A function listens (`onclick`); false leaves one out.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  return fill(element, children);
}

/**
 * Replaces an element's children, passing over the empty ones.
 * @param {HTMLElement} element
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/**
 * Hands numbers to the style sheets, as the policy allows no `style` attribute.
 * @param {HTMLElement} element
 * @param {Record<string, number>} values Custom properties, without their dashes.
 * @returns {HTMLElement}
 */
export function measure(element, values) {
  for (const [name, value] of Object.entries(values)) {
    element.style.setProperty(`--${name}`, String(value));
  }
  return element;
}

let lastId = 0;

/** @returns {string} An id that nothing else on the page has. */
export function newId() {
  return `id-${++lastId}`;
}
