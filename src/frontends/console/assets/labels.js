// @ts-check
// Reads the labels that the router has stored, from feedback or learned from a model.

import { call } from "./api.js";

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

/**
 * @typedef {{source?: string, router?: string, default_router?: string,
 *   agent?: string}} LabelFilter
 */

/**
 * @param {LabelFilter} filter
 * @param {number} limit
 * @param {string} [cursor]
 * @returns {Promise<{labels: Label[], next_cursor?: string, corrections?: number}>} The newest
 *   first. `corrections` comes with `agent`, and counts those of other keys too.
 */
export function fetchLabelPage(filter, limit, cursor) {
  const query = new URLSearchParams({ ...filter, limit: String(limit) });
  if (cursor) query.set("cursor", cursor);
  return call("GET", `feedback?${query}`);
}
