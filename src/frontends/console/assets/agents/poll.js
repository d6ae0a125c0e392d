// @ts-check
// Polls what changes without any write to an agent: its circuit breaker and its generated examples.

import { listAgents } from "../api.js";

/** @typedef {import("../api.js").Agent} Agent */

/** The default `breaker.cooldown_ms`. */
const MIN_INTERVAL_MS = 5000;
/** A poll reads every agent, so a long list is polled less often: for a twentieth of the time. */
const INTERVAL_PER_POLL_TIME = 20;

/**
 * @param {Agent} agent
 * @returns {Partial<Agent>}
 */
export function polledState({ breaker, generation, generated_examples }) {
  return { breaker, generation, generated_examples };
}

/**
 * @param {HTMLElement} list Nothing is polled while this is not on screen.
 * @param {(states: Map<string, Partial<Agent>>) => void} onPoll Gets each agent's state, by name.
 */
export function pollAgents(list, onPoll) {
  async function poll() {
    const started = performance.now();
    if (list.isConnected && !document.hidden) {
      const agents = await listAgents({ background: true }).catch(() => []);
      onPoll(new Map(agents.map((agent) => [agent.name, polledState(agent)])));
    }
    const elapsed = performance.now() - started;
    setTimeout(poll, Math.max(MIN_INTERVAL_MS, elapsed * INTERVAL_PER_POLL_TIME));
  }
  setTimeout(poll, MIN_INTERVAL_MS);
}
