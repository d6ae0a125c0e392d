// @ts-check
// The conversation that Try holds: its turns, and the request fields that continue it.
//
// The page keeps the turns and sends them as `history`, because the router stores nothing for a dry
// run. It also sends a `conversation_id`, under which the router keeps each agent's state and any
// open question.

import { button, toggle } from "../controls.js";
import { el, fill } from "../dom.js";
import { asText } from "../format.js";

/** @typedef {{role: "user" | "assistant", content: string, agent?: string}} Turn */
/** @typedef {{id: string, turns: Turn[]}} State */
/** @typedef {{agent: string, output?: unknown, text?: string}} Answer */

/** Together, these keep the history within the default `limits.max_body_bytes`. */
const MAX_TURNS = 100;
const MAX_TURN_CHARACTERS = 10_000;

/** @returns {State} */
function newState() {
  // `crypto.randomUUID` does not exist on a page that is served over plain HTTP.
  const [random] = crypto.getRandomValues(new BigUint64Array(1));
  return { id: `console-${random.toString(36)}`, turns: [] };
}

/**
 * @param {...unknown} parts
 * @returns {string} Their text, truncated without splitting a surrogate pair.
 */
function turnContent(...parts) {
  const texts = parts.map((part) => asText(part ?? "")).filter(Boolean);
  return texts
    .join("\n\n")
    .slice(0, MAX_TURN_CHARACTERS)
    .replace(/[\ud800-\udbff]$/, "");
}

/**
 * @param {Turn} turn
 * @returns {HTMLElement}
 */
function turnRow({ role, content, agent }) {
  const text = content ? el("p.clamped", { dir: "auto" }, content) : el("p.hint", {}, "No answer");
  return el("li", { "data-role": role }, el("strong", {}, agent ?? "You"), text);
}

/** The switch that starts a conversation, and the list of its turns. */
export class Conversation {
  /** @type {State | undefined} Undefined while the switch is off. */
  state;
  #onChange;
  #switch = toggle({ onchange: () => this.restart() });
  #turns = el("ul", { "aria-label": "Conversation" });
  #scroller = el("div.turns", {}, this.#turns);

  /**
   * @param {State | undefined} state
   * @param {() => void} onChange
   */
  constructor(state, onChange) {
    this.state = state;
    this.#onChange = onChange;
    this.#switch.checked = Boolean(state);
    const hint = el("span.hint", {}, "Send the earlier turns too");
    this.control = el("label.check", {}, this.#switch, "Conversation", hint);
    const restart = button("New conversation", () => this.restart(), { class: "small" });
    this.transcript = el("div.transcript", {}, this.#scroller, restart);
    this.#render();
  }

  /** @returns {{conversation_id?: string, history?: Turn[]}} */
  requestFields() {
    if (!this.state) return {};
    const { id, turns } = this.state;
    return { conversation_id: id, history: turns.length > 0 ? turns : undefined };
  }

  /**
   * Adds a request and its answers. In a dry run, each selected agent gets an empty answer. A
   * request that is sent again replaces its earlier turn.
   * @param {{input: unknown, conversation_id?: string, dry_run?: boolean, history?: Turn[]}} request
   * @param {string[]} selected
   * @param {Answer[]} results The data of the `result` events.
   * @returns {boolean} False if the request was not part of this conversation.
   */
  record(request, selected, results) {
    if (!this.state || request.conversation_id !== this.state.id) return false;
    /** @type {Answer[]} */
    const answers = request.dry_run
      ? selected.map((agent) => ({ agent }))
      : results.filter((result) => "output" in result);
    /** @type {Turn[]} */
    const turns = [...(request.history ?? [])];
    turns.push({ role: "user", content: turnContent(request.input) });
    for (const { agent, text, output } of answers) {
      turns.push({ role: "assistant", agent, content: turnContent(text, output) });
    }
    this.state.turns = turns.slice(-MAX_TURNS);
    this.#render();
    this.#onChange();
    return true;
  }

  restart() {
    this.state = this.#switch.checked ? newState() : undefined;
    this.#render();
    this.#onChange();
  }

  #render() {
    const turns = this.state?.turns ?? [];
    this.transcript.hidden = turns.length === 0;
    fill(this.#turns, turns.map(turnRow));
    this.#scroller.scrollTop = 0;
  }
}
