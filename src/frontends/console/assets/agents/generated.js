// @ts-check
// The examples that the LLM writes for agents: their progress, any failure, and keeping them.

import { button } from "../controls.js";
import { el } from "../dom.js";
import { count } from "../format.js";
import { badge, notice } from "../notices.js";

/** @typedef {import("../api.js").Agent} Agent */

/**
 * @param {Agent} agent
 * @returns {HTMLElement | false}
 */
export function generationBadge({ generation, generated_examples: examples = [] }) {
  if (generation?.state === "failed") return badge("examples failed", "bad");
  if (generation) return badge("writing examples", "warn");
  return examples.length > 0 && badge(count(examples.length, "generated example"));
}

/**
 * @param {Agent[]} agents
 * @returns {HTMLElement[]} Nothing once every agent has its examples.
 */
export function generationProgress(agents) {
  const waiting = agents.filter((agent) => agent.generation);
  const failed = waiting.filter((agent) => agent.generation?.state === "failed");
  const done = agents.filter((agent) => agent.generated_examples).length;
  const notices = [];
  if (waiting.length > failed.length) {
    const all = count(done + waiting.length, "agent");
    notices.push(notice("accent", `Writing examples: ${done} of ${all} done.`));
  }
  if (failed.length > 0) {
    const [{ name, generation }] = failed;
    const agentCount = count(failed.length, "agent");
    notices.push(notice("warn", `No examples yet for ${agentCount}. ${name}: ${generation?.error}`));
  }
  return notices;
}

/**
 * @param {Agent} agent
 * @param {(examples: string[]) => unknown} [keep] Absent if the agent cannot be changed.
 * @returns {HTMLElement | false}
 */
export function generatedExamples({ generation, generated_examples: examples = [] }, keep) {
  if (generation?.state === "failed") {
    const { error, retry_ms: retry } = generation;
    const next = retry ? `. Next attempt: ${new Date(Number(retry)).toLocaleString()}` : "";
    return notice("warn", `No examples yet: ${error}${next}`);
  }
  if (generation) return notice("accent", "The LLM is writing examples for this agent.");
  const hint = "The LLM wrote these from the description. Keep them to edit them.";
  const items = examples.map((example) => el("li", { dir: "auto" }, example));
  return (
    examples.length > 0 &&
    el(
      "section.generated",
      { "aria-label": "Generated examples" },
      el("h3", {}, count(examples.length, "generated example")),
      el("p.hint", {}, hint),
      el("ul", { tabindex: 0 }, items),
      keep && button("Keep as own examples", () => keep(examples), { class: "small" }),
    )
  );
}
