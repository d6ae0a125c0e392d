// What each decision should have been, and decisions as the cases that `eval` reads.

/**
 * An entry of `GET /decisions`.
 * @typedef {{id: string, time_ms: number, input?: unknown, input_truncated: boolean,
 *   router?: string, dry_run: boolean, mode: string, reason: string, fallback_cause?: string,
 *   model: ?string, duration_ms: number, selected: string[], failed: string[],
 *   probabilities: Record<string, number>, probability: ?number, error?: string,
 *   abandoned?: boolean}} Entry
 */

/** The router keeps no labels, so a correction lasts as long as the tab. */
const CORRECTION_ITEM = "decision-router.correction.";

/**
 * @param {Entry} entry
 * @returns {?string[]} The agents that should have got it, if the user has said.
 */
export function correctionOf(entry) {
  return JSON.parse(sessionStorage.getItem(CORRECTION_ITEM + entry.id));
}

/**
 * @param {Entry} entry
 * @param {string[]} expected
 */
export function keepCorrection(entry, expected) {
  sessionStorage.setItem(CORRECTION_ITEM + entry.id, JSON.stringify(expected));
}

/**
 * @param {Entry} entry
 * @returns {boolean} Whether all of its input is known.
 */
export function isWhole(entry) {
  return entry.input !== undefined && !entry.input_truncated;
}

/**
 * @param {Entry} entry
 * @returns {?string[]} Its label; null if nobody judged the input, as when the models were down.
 */
export function expectedOf(entry) {
  if (entry.fallback_cause === "no_match") return correctionOf(entry) ?? [];
  return correctionOf(entry) ?? (entry.reason === "model" ? entry.selected : null);
}

/**
 * One case for each input: from its latest correction, or else its latest decision.
 * @param {Entry[]} entries The newest first.
 * @returns {{input: unknown, expected: string[]}[]}
 */
export function casesOf(entries) {
  const usable = entries.filter((entry) => isWhole(entry) && expectedOf(entry));
  const cases = new Map();
  for (const entry of [...usable.filter(correctionOf), ...usable]) {
    const key = JSON.stringify(entry.input);
    if (!cases.has(key)) cases.set(key, { input: entry.input, expected: expectedOf(entry) });
  }
  return [...cases.values()];
}

/**
 * Saves cases as a file of JSON lines.
 * @param {object[]} cases
 */
export function download(cases) {
  const lines = cases.map((one) => `${JSON.stringify(one)}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = "cases.jsonl";
  link.click();
  URL.revokeObjectURL(link.href);
}
