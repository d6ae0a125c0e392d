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
 * @property {(bar: number) => string[]} select
 */

/**
 * @param {number[]} values
 * @returns {number | undefined}
 */
function commonest(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0];
}

/**
 * @param {import("../api.js").Decision} decision
 * @param {number | undefined} asked The request's `activation_threshold`.
 * @param {import("../api.js").Agent[]} agents Empty if the key may not list them.
 * @returns {Contest}
 */
export function contestOf(decision, asked, agents) {
  const contenders = Object.entries(decision.probabilities)
    .map(([name, probability]) => ({ name, probability }))
    .sort((a, b) => b.probability - a.probability);
  return decision.mode === "threshold"
    ? byThreshold(decision, contenders, asked, agents)
    : byChoice(decision, contenders);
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
 * A decision gives each agent's bar, but not whose it is; that is inferred where it is not known.
 * @param {import("../api.js").Decision} decision
 * @param {Contender[]} contenders
 * @param {number | undefined} asked
 * @param {import("../api.js").Agent[]} agents
 * @returns {Contest}
 */
function byThreshold(decision, contenders, asked, agents) {
  const bars = new Map(Object.entries(decision.thresholds));
  const own = new Set(agents.filter((agent) => agent.activation_threshold).map(({ name }) => name));
  const shared = [...bars].filter(([name]) => !own.has(name)).map(([, bar]) => bar);
  const bar = asked ?? commonest(shared) ?? commonest([...bars.values()]);
  for (const contender of contenders) {
    const itsBar = bars.get(contender.name);
    if (own.has(contender.name) || itsBar !== bar) contender.ownBar = itsBar;
  }
  const reaching = (bar) => contenders.filter((one) => one.probability >= (one.ownBar ?? bar));
  // The router's `max_agents` shows only in a decision that it has cut short.
  const cut = decision.reason === "model" && reaching(bar).length > decision.selected.length;
  const most = cut ? decision.selected.length : Infinity;
  const select = (bar) =>
    reaching(bar)
      .slice(0, most)
      .map(({ name }) => name);
  return { contenders, bar, select };
}
