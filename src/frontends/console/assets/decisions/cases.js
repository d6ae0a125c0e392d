// What each decision should have been, and decisions as the cases that `eval` reads.

import { labelKey } from "../labels.js";

/**
 * An entry of `GET /decisions`.
 * @typedef {{id: string, time_ms: number, input?: unknown, input_truncated: boolean,
 *   router?: string, dry_run: boolean, mode: string, reason: string, fallback_cause?: string,
 *   model: ?string, duration_ms: number, selected: string[], failed: string[],
 *   probabilities: Record<string, number>, probability: ?number, error?: string,
 *   abandoned?: boolean, key?: string, conversation_id?: string, has_history?: boolean,
 *   history?: unknown[], agents?: string[], agents_omitted?: boolean, own_question?: boolean,
 *   feedback?: {id: string, expected: string[], teach: boolean}}} Entry
 */

/**
 * @param {Entry} entry
 * @returns {boolean} Whether all of its input is known.
 */
export function isWhole(entry) {
  return entry.input !== undefined && !entry.input_truncated;
}

/**
 * @param {Entry} entry
 * @returns {?string[]} The agents that a model chose, or null if no model made the decision.
 */
export function modelChoice({ model, reason, fallback_cause, selected }) {
  if (model !== null && fallback_cause === "no_match") return [];
  return reason === "model" ? selected : null;
}

/**
 * @param {Entry[]} entries The newest first.
 * @param {import("../labels.js").Label[]} corrections The feedback labels that are stored now.
 * @returns {import("../export.js").ExportRow[]}
 */
export function exportRows(entries, corrections) {
  const byInput = new Map(corrections.map((label) => [labelKey(label), label]));
  const byId = new Map(corrections.map((label) => [label.id, label]));
  return entries.map((entry) => {
    const { router, input, history, agents } = entry;
    if (!isWhole(entry)) return { router, omitted: "without the whole input" };
    // The label has the history and the candidates of the decision that was corrected. Those of
    // another decision with the same text might call for a different agent.
    const correction = byInput.get(labelKey(entry)) ?? byId.get(entry.feedback?.id);
    if (correction) return correction;
    const expected = modelChoice(entry);
    if (!expected) return { router, omitted: "not decided by a model" };
    if (entry.own_question) return { router, omitted: "with a custom question" };
    if (entry.agents_omitted) return { router, omitted: "whose candidates were not kept" };
    if (entry.has_history && !history) return { router, omitted: "whose history was not kept" };
    return { router, input, expected, history, agents };
  });
}
