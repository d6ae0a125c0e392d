// @ts-check
// Keeps the Try form while the tab is open, so that it survives a visit to the API reference.

import { session } from "../api.js";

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
  // A request that ends while the key is being changed must not leave its turns to the new key.
  if (!session.isCurrent) return;
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
  } catch {
    // The draft is larger than the storage quota. An older one must not be restored in its place.
    sessionStorage.removeItem(STORAGE_KEY);
  }
}
