// The pairs of agents that would take each other's traffic.

import { call } from "../api.js";
import { el } from "../dom.js";
import { count, percent } from "../format.js";
import { badge } from "../notices.js";

/**
 * @typedef {{agents: string[], score: number,
 *   examples: {text: string, agent: string, goes_to: string}[]}} Overlap
 */

/** As many as anyone would work through at a sitting. */
const WORST_PAIRS = 20;

/**
 * These are advice, and a router with only remote models has none to give: no failure is shown.
 * @returns {Promise<Overlap[]>}
 */
export async function listOverlaps() {
  const reply = await call("GET", `overlaps?limit=${WORST_PAIRS}`).catch(() => null);
  return reply?.overlaps ?? [];
}

/**
 * @param {Overlap[]} overlaps
 * @returns {HTMLElement}
 */
export function overlapWarning(overlaps) {
  const atLeast = overlaps.length === WORST_PAIRS ? "At least " : "";
  const title = `${atLeast}${count(overlaps.length, "pair")} of agents may take each other's requests`;
  const pairs = overlaps.map(({ agents, score, examples }) =>
    el(
      "li",
      {},
      el("p", {}, el("strong", {}, agents.join(" and ")), " ", badge(`${percent(score)} overlap`)),
      examples.map(({ text, agent, goes_to }) =>
        el("p", {}, el("q", {}, text), ` from ${agent} also fits ${goes_to}`),
      ),
    ),
  );
  return el(
    "details.notice.overlaps",
    { "data-tone": "warn" },
    el("summary", {}, title),
    el("p", {}, "Requests that resemble these texts may go to either agent."),
    el("p", {}, "Sharpen their descriptions, move the examples, or merge the agents."),
    el("ul", {}, pairs),
  );
}
