// @ts-check
// The name, role and tags of the key in use, and what they allow.

import { call } from "./api.js";
import { el, fill } from "./dom.js";
import { badge } from "./notices.js";

/**
 * The reply of `GET /key`.
 * @typedef {object} Identity
 * @property {string | null} name Null if the router has no keys.
 * @property {"route" | "admin"} role
 * @property {string[] | null} tags Null if the key is not limited to tags.
 */

/**
 * Reads the key's identity, and shows it in the page's header. A view does this whenever it loads,
 * because a reload of the router's config can change a key.
 * @returns {Promise<Identity | null>} Null on a failure, which the view's own requests report.
 */
export async function loadIdentity() {
  /** @type {Identity | null} */
  const identity = await call("GET", "key", { background: true }).catch(() => null);
  const summary = identity?.name && [
    el("span", {}, identity.name),
    badge(`${identity.role} key`),
    identity.tags?.map((tag) => badge(tag, "accent")),
  ];
  fill(/** @type {HTMLElement} */ (document.getElementById("identity")), summary);
  return identity;
}

/**
 * @param {import("./api.js").Agent} agent
 * @param {string[] | null | undefined} keyTags
 * @returns {string | undefined} Why an admin key with these tags cannot change the agent, if so.
 */
export function readOnlyReason({ source, tags }, keyTags) {
  if (source === "config") return "This agent comes from the config file. Change it there.";
  if (keyTags && !(tags.length > 0 && tags.every((tag) => keyTags.includes(tag)))) {
    return `Your key can change only agents whose tags are all its own: ${keyTags.join(", ")}.`;
  }
  return undefined;
}
