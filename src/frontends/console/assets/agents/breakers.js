// @ts-check
// Polls the agents' circuit breakers, which open and close without any change to an agent.

import { listAgents } from "../api.js";

/** The default `breaker.cooldown_ms`. */
const MIN_INTERVAL_MS = 5000;
/** A poll reads every agent, so a long list is polled less often: for a twentieth of the time. */
const INTERVAL_PER_POLL_TIME = 20;

/**
 * @param {HTMLElement} list Nothing is polled while this is not on screen.
 * @param {(breakers: Map<string, string>) => void} onPoll Gets each agent's state, by name.
 */
export function pollBreakers(list, onPoll) {
  async function poll() {
    const started = performance.now();
    if (list.isConnected && !document.hidden) {
      const agents = await listAgents({ background: true }).catch(() => []);
      onPoll(new Map(agents.map(({ name, breaker }) => [name, breaker])));
    }
    const elapsed = performance.now() - started;
    setTimeout(poll, Math.max(MIN_INTERVAL_MS, elapsed * INTERVAL_PER_POLL_TIME));
  }
  setTimeout(poll, MIN_INTERVAL_MS);
}
