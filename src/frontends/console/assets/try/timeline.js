// The calls of one request as they happen: when each ran, and what it answered.

import { el, fill, measure } from "../dom.js";
import { asText, duration, words } from "../format.js";
import { badge } from "../notices.js";

const TONES = { ok: "good", input_required: "accent", error: "bad", timeout: "bad" };
/** An output may have megabytes, and laying those out would freeze the page. */
const SHOWN_CHARACTERS = 100_000;

/** One agent's lane and its output. */
class Call {
  /** @type {{status: string, started_ms: number, duration_ms: number} | undefined} */
  result;
  #streamed = "";
  #status = el("span", {}, badge("waiting"));
  #output = el("pre.prose", { tabindex: 0, dir: "auto" });

  /**
   * @param {string} name
   * @param {string} [title]
   */
  constructor(name, title = name) {
    this.lane = lane(name);
    const header = el("header", {}, el("h3", {}, title), this.#status);
    this.panel = el("article.output", { "aria-label": `Output of ${name}` }, header, this.#output);
  }

  /** @param {string} text */
  append(text) {
    if (this.#streamed === "") fill(this.#status, badge("streaming", "accent"));
    if (this.#streamed.length > SHOWN_CHARACTERS) return;
    this.#streamed += text;
    this.#show(this.#streamed);
  }

  /** @param {object} result The data of a `result` event. */
  finish(result) {
    this.result = result;
    this.lane.dataset.status = result.status;
    fill(this.#status, badge(words(result.status), TONES[result.status] ?? "warn"));
    if ("output" in result) this.#show(asText(result.output, 2));
    this.#output.classList.toggle("prose", typeof (result.output ?? "") === "string");
    if (result.input) {
      const part = `Its part: ${result.input.slice(0, SHOWN_CHARACTERS)}`;
      this.#output.before(el("p.hint", { dir: "auto" }, part));
    }
    if (result.text) {
      const text = result.text.slice(0, SHOWN_CHARACTERS);
      this.#output.before(el("pre.prose", { tabindex: 0, dir: "auto" }, text));
    }
    const files = (result.files ?? []).map(({ name, media_type, url }) =>
      `File: ${[name, media_type, url].filter(Boolean).join(", ") || "unnamed"}`);
    const truncated = result.truncated ? ["The agent stopped at its token limit."] : [];
    for (const note of [...files, ...truncated, ...(result.warnings ?? [])]) {
      this.panel.append(el("p.hint", {}, note));
    }
    if (result.error) this.panel.append(el("p.error", {}, result.error.message));
  }

  /** @param {string} text */
  #show(text) {
    const cut = text.length > SHOWN_CHARACTERS && "\n… (the rest is not shown)";
    fill(this.#output, text.slice(0, SHOWN_CHARACTERS), cut);
  }
}

/**
 * @param {string} name
 * @returns {HTMLElement}
 */
function lane(name) {
  const track = el("span.track", {}, el("span.span"));
  return el("li.lane", {}, el("span.name", { title: name }, name), track, el("span.figure"));
}

/** The cards of a request's calls and of their answers. */
export class Timeline {
  #calls;
  #sequential;
  #decidedMs;
  /** When this round's calls could begin. */
  #roundMs;
  /** When the request began, by this page's clock. */
  #began;
  #deciding = lane("decision");
  #facts = el("div.badges");
  #axis = el("span.axis");
  #lanes = el("ul", { "aria-label": "Timeline" }, this.#deciding);
  #outputs = el("div.outputs");
  /** @type {Call | undefined} */
  #merge;

  /**
   * @param {import("../api.js").Decision} decision
   * @param {object[]} declined The results of the earlier rounds.
   */
  constructor(decision, declined) {
    const agents = [...declined.map(({ agent }) => agent), ...decision.selected];
    this.#calls = new Map(agents.map((name) => [name, new Call(name)]));
    for (const result of declined) this.result(result);
    this.#sequential = decision.tool_execution_mode === "SEQUENTIAL";
    this.#decidedMs = declined[0]?.started_ms ?? decision.duration_ms;
    const ends = declined.map((result) => result.started_ms + result.duration_ms);
    this.#roundMs = Math.max(decision.duration_ms, ...ends);
    this.#began = performance.now() - this.#roundMs;
    this.#deciding.dataset.status = "decision";
    const calls = [...this.#calls.values()];
    this.#lanes.append(...calls.map((call) => call.lane));
    this.#outputs.append(...calls.map((call) => call.panel));
    this.element = el(
      "section.card.timeline",
      { "aria-label": "Calls" },
      el("header", {}, el("h2", {}, "Calls"), this.#facts),
      this.#lanes,
      el("div.lane", { "aria-hidden": "true" }, this.#axis),
    );
    this.answers = el(
      "section.card",
      { "aria-label": "Answers" },
      el("header", {}, el("h2", {}, calls.length > 1 ? "Answers" : "Answer")),
      this.#outputs,
    );
    this.#draw();
  }

  /** @param {{agent: string, text: string}} delta */
  delta({ agent, text }) {
    this.#call(agent).append(text);
  }

  /** @param {{agent: string}} result */
  result(result) {
    this.#call(result.agent).finish(result);
  }

  /**
   * The one call that no decision announces is that of the `merge_agent`.
   * @param {string} agent
   * @returns {Call}
   */
  #call(agent) {
    if (!this.#calls.has(agent)) {
      this.#merge = new Call(agent, `Merged by ${agent}`);
      this.#calls.set(agent, this.#merge);
      this.#lanes.append(this.#merge.lane);
      this.#outputs.prepend(this.#merge.panel);
      requestAnimationFrame(() => this.#draw());
    }
    return this.#calls.get(agent);
  }

  /**
   * Calls that have no result by now were cut off.
   * @param {{status: string, tool_execution_mode?: string}} outcome
   */
  end({ status, tool_execution_mode: mode }) {
    for (const { call, start, length, running } of this.#spans()) {
      const cutOff = running ? "cancelled" : "skipped";
      if (!call.result) call.finish({ status: cutOff, started_ms: start, duration_ms: length });
    }
    fill(this.#facts, mode && badge(words(mode)), badge(words(status), TONES[status] ?? "warn"));
  }

  /**
   * The router's own times for finished calls, and an estimate for the others.
   * @returns {{call: Call, start: number, length: number, running: boolean}[]}
   */
  #spans() {
    const now = performance.now() - this.#began;
    let [free, queued, lastEnd] = [this.#roundMs, false, 0];
    return [...this.#calls.values()].map((call) => {
      const start = call.result?.started_ms ?? (call === this.#merge ? lastEnd : free);
      const length = call.result?.duration_ms ?? Math.max(now - start, 0);
      const running = !call.result && !queued;
      if (this.#sequential) [free, queued] = [start + length, !call.result];
      lastEnd = Math.max(lastEnd, start + length);
      return { call, start, length, running };
    });
  }

  /** Draws each frame until every call has ended. */
  #draw() {
    const spans = this.#spans();
    const total = Math.max(this.#decidedMs, ...spans.map(({ start, length }) => start + length));
    const place = (lane, start, length, begun) => {
      measure(lane, { start: start / total, length: length / total });
      fill(lane.querySelector(".figure"), begun ? duration(length) : "–");
    };
    place(this.#deciding, 0, this.#decidedMs, true);
    for (const { call, start, length, running } of spans) {
      if (!call.result) call.lane.dataset.status = running ? "running" : "queued";
      place(call.lane, start, length, !["queued", "skipped"].includes(call.lane.dataset.status));
    }
    fill(this.#axis, el("span", {}, "0"), el("span", {}, duration(total)));
    if (spans.some(({ call }) => !call.result)) requestAnimationFrame(() => this.#draw());
  }
}
