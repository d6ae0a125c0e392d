// @ts-check
// Buttons that offer some of the agents' examples as requests.

import { button } from "../controls.js";
import { el, fill } from "../dom.js";

/** Enough to show the idea, without crowding the form. */
const MAX_SAMPLES = 3;

/**
 * @param {(text: string) => void} onPick
 * @returns {{element: HTMLElement, setAgents: (agents: import("../api.js").Agent[]) => void,
 *   setDraft: (text: string) => void}}
 */
export function sampleList(onPick) {
  const element = el("div.samples");
  /** @type {string[]} */
  let texts = [];
  return {
    element,
    setAgents(agents) {
      const enabled = agents.filter((agent) => agent.enabled);
      texts = enabled.flatMap((agent) => agent.examples.slice(0, 1)).slice(0, MAX_SAMPLES);
      const buttons = texts.map((text) => button(text, () => onPick(text)));
      const hint = el("p.hint", {}, "From your agents' examples");
      fill(element, texts.length > 0 && [hint, buttons]);
    },
    setDraft(text) {
      // A sample replaces the draft, so none is offered while the draft is the user's own text.
      element.hidden = text.trim() !== "" && !texts.includes(text);
    },
  };
}
