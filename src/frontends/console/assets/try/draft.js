// @ts-check
// Keeps the Try form while the tab is open, so that it survives a visit to the API reference.

/**
 * @typedef {object} Draft
 * @property {Record<string, string>} [values] The controls' values, by name.
 * @property {boolean} [dryRun]
 * @property {import("./conversation.js").State} [conversation]
 */

const STORAGE_KEY = "decision-router.draft";

/** @returns {Draft} */
export function loadDraft() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
}

/** @param {Draft} draft */
export function saveDraft(draft) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
  } catch {
    // The draft is larger than the storage quota. An older one must not be restored in its place.
    sessionStorage.removeItem(STORAGE_KEY);
  }
}
