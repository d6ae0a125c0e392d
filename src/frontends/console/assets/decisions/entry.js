// What an entry of the decision log says about its request and its outcome.

/**
 * An entry of `GET /decisions`.
 * @typedef {{id: string, time_ms: number, input?: unknown, input_truncated: boolean,
 *   router?: string, dry_run: boolean, mode: string, reason: string, fallback_cause?: string,
 *   model: ?string, duration_ms: number, selected: string[], failed: string[],
 *   round?: number, declined?: string[], excluded?: string[],
 *   probabilities: Record<string, number>, probability: ?number, error?: string,
 *   abandoned?: boolean, key?: string, key_tags?: string[],
 *   conversation_id?: string, has_history?: boolean,
 *   history?: unknown[], agents?: string[], agents_omitted?: boolean, own_question?: boolean,
 *   feedback?: {id: string, expected: string[], teach: boolean}}} Entry
 */

/**
 * @param {Entry} entry
 * @returns {boolean} Whether all of its input is known, and any turns before it.
 */
export function isWhole({ input, input_truncated, has_history, history }) {
  return input !== undefined && !input_truncated && (!has_history || history !== undefined);
}

/**
 * @param {Entry} entry
 * @returns {?string[]} The agents that a model chose, or null if it was not a model's free choice.
 */
export function modelChoice({ model, reason, fallback_cause, selected, declined, excluded }) {
  if (declined || excluded) return null;
  if (model !== null && fallback_cause === "no_match") return [];
  return reason === "model" ? selected : null;
}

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
 * @param {Entry} entry One with its whole input.
 * @returns {string} A key that is equal for the decisions that would share a label.
 */
export function labelKey({ input, router, key_tags }) {
  const given = typeof input === "string" ? input : JSON.stringify(input, sortFields);
  const text = given.trim().replace(/\s+/g, " ").toLowerCase().normalize();
  return JSON.stringify([router, key_tags, text]);
}
