// @ts-check
// Reads the labels that the router has stored, from feedback or learned from a model.

import { LARGEST_PAGE, call } from "./api.js";

/**
 * A label, as `GET /feedback` gives it.
 * @typedef {object} Label
 * @property {string} id
 * @property {unknown} input
 * @property {string[]} expected Empty if no agent fits.
 * @property {unknown[]} [history]
 * @property {string[]} [agents] The candidates, if the request narrowed them.
 * @property {string} [router] Absent for the default router.
 * @property {string[]} [key_tags] Present if it is only for the keys that are limited to these tags.
 * @property {"feedback" | "model"} source
 * @property {boolean} teach False if the label is only a test case.
 * @property {number} time_ms
 * @property {boolean} [orphaned] Whether it names an agent that no longer exists.
 */

/** @typedef {{source?: string, router?: string, default_router?: string}} LabelFilter */

/**
 * @param {string} _
 * @param {unknown} value
 * @returns {unknown} The value, with its fields sorted if it is a plain object.
 */
function sortFields(_, value) {
  if (!value || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/**
 * The router has one label for each input, router and set of key tags, and ignores letter case,
 * spacing and the order of an object's fields.
 * @param {{input?: unknown, router?: string, key_tags?: string[]}} item A decision with its input,
 *   a label or a case.
 * @returns {string} A key that is equal for the items that would share a label.
 */
export function labelKey({ input, router, key_tags }) {
  const given = typeof input === "string" ? input : JSON.stringify(input, sortFields);
  const text = given.trim().replace(/\s+/g, " ").toLowerCase().normalize();
  return JSON.stringify([router, key_tags, text]);
}

/**
 * @param {LabelFilter} filter
 * @param {number} limit
 * @param {string} [cursor]
 * @returns {Promise<{labels: Label[], next_cursor?: string}>} The newest first.
 */
export function fetchLabelPage(filter, limit, cursor) {
  const query = new URLSearchParams({ ...filter, limit: String(limit) });
  if (cursor) query.set("cursor", cursor);
  return call("GET", `feedback?${query}`);
}

/**
 * @param {LabelFilter} filter
 * @returns {Promise<Label[]>} The labels of every page.
 */
export async function fetchAllLabels(filter) {
  const labels = [];
  let cursor;
  do {
    const page = await fetchLabelPage(filter, LARGEST_PAGE, cursor);
    labels.push(...page.labels);
    cursor = page.next_cursor;
  } while (cursor);
  return labels;
}
