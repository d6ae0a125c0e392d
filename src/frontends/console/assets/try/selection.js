// Whom a decision's probabilities would select under another bar. It mirrors the router's planner.

/**
 * @typedef {object} Contender
 * @property {?string} name Null stands for "none of these".
 * @property {number} probability
 * @property {number} [ownBar] Its own threshold, which the request's does not move.
 *
 * @typedef {object} Contest
 * @property {Contender[]} contenders The most probable first.
 * @property {number} bar The threshold or minimum probability that was in force; 0 is none.
 * @property {(bar: number) => string[]} select Without the fallback agent.
 */

/**
 * @param {import("../api.js").Decision} decision
 * @returns {Contest}
 */
export function contestOf(decision) {
  const contenders = Object.entries(decision.probabilities)
    .map(([name, probability]) => ({ name, probability }))
    .sort((a, b) => b.probability - a.probability);
  if (contenders.length === 0) {
    const selected = decision.fallback_cause ? [] : decision.selected;
    return { contenders, bar: 0, select: () => selected };
  }
  return (decision.mode === "threshold" ? byThreshold : byChoice)(decision, contenders);
}

/**
 * @param {import("../api.js").Decision} decision
 * @param {Contender[]} contenders
 * @returns {Contest}
 */
function byChoice(decision, contenders) {
  // In a tie, the model's own pick is the winner.
  const best = contenders.find(({ name }) => name === decision.selected[0]) ?? contenders[0];
  const none = decision.none_probability ?? 0;
  const select = (bar) => (bar === 0 || best.probability >= Math.max(bar, none) ? [best.name] : []);
  if (decision.none_probability != null) {
    contenders.push({ name: null, probability: none });
    contenders.sort((a, b) => b.probability - a.probability);
  }
  return { contenders, bar: decision.min_probability ?? 0, select };
}

/**
 * @param {import("../api.js").Decision} decision
 * @param {Contender[]} contenders
 * @returns {Contest}
 */
function byThreshold(decision, contenders) {
  const own = new Set(decision.own_thresholds);
  for (const contender of contenders) {
    if (own.has(contender.name)) contender.ownBar = decision.thresholds[contender.name];
  }
  const select = (bar) => {
    const reaching = contenders.filter((one) => one.probability >= (one.ownBar ?? bar));
    const kept = new Set(reaching.slice(0, decision.max_agents).map(({ name }) => name));
    return Object.keys(decision.probabilities).filter((name) => kept.has(name));
  };
  return { contenders, bar: decision.activation_threshold, select };
}
