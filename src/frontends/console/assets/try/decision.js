// A decision: a bar for each agent's probability, and a slider that tries other thresholds on them.

import { el, fill, measure, newId } from "../dom.js";
import { duration, names, percent, words } from "../format.js";
import { badge, notice } from "../notices.js";
import { pagedList } from "../paged.js";
import { contestOf } from "./selection.js";

/**
 * @typedef {object} SliderActions
 * @property {(mode: string, bar: number) => void} onSlide
 * @property {(minimum: number) => Promise<import("../api.js").Decision>} decideWith
 */

/** The contenders; among many agents, the rest are near zero. */
const BARS_AT_A_TIME = 12;
/** The slider's step. A threshold lies strictly between 0 and 1, so it also stops this far short. */
const STEP = 0.01;
const REASONS = new Map([
  ["only_candidate", "It is the only candidate, so no model was asked."],
  ["continuation", "This continues with the agent that asked a question."],
  ["feedback", "This text has a stored correction, so no model was asked."],
  ["no_match", "No agent matched, so the fallback agent gets the request."],
  ["no_agents", "There is no candidate, so the fallback agent gets the request."],
  ["agent_unavailable", "No selected agent was available, so the fallback agent gets the request."],
  ["declined", "Every agent that was called declined, so the fallback agent gets the request."],
  ["decision_failed", "Every model failed, so the fallback agent gets the request."],
]);
const IGNORED = new Map([
  ["quoted", "a quoted message"],
  ["signature", "a signature"],
  ["footer", "a legal notice"],
  ["greeting", "a greeting"],
  ["log", "log lines"],
  ["negated", "a negated clause"],
]);

/**
 * @param {import("../api.js").Decision} decision
 * @param {object} request What was sent.
 * @param {SliderActions} actions
 * @returns {HTMLElement}
 */
export function decisionCard(decision, request, actions) {
  const { selected, model } = decision;
  const routed = selected.length > 0 ? `Goes to ${names(selected)}` : "No agent matches";
  const verdict = el("p.verdict", { role: "status" }, routed);
  const weighed = Object.keys(decision.probabilities).length > 0;
  const reason =
    decision.round && selected.length === 0
      ? "Every agent that was called declined."
      : REASONS.get(decision.fallback_cause ?? decision.reason);
  const why = reason ?? (!weighed && "The model gave no probabilities.");
  const explanation = el("p.hint", {}, why);
  const ignored = (decision.ignored ?? []).map((kind) => IGNORED.get(kind) ?? words(kind));
  const facts = [
    request.router && badge(`router ${request.router}`),
    badge(`${words(decision.mode)} mode`),
    model && badge(model),
    decision.round && badge(`round ${decision.round}`, "warn"),
    request.exclude_agents && badge(`without ${names(request.exclude_agents)}`),
    decision.cached && badge("cached"),
    badge(duration(decision.duration_ms)),
    request.dry_run && badge("dry run", "accent"),
  ];

  /** @param {?string} preview Null when the slider is back where the decision was made. */
  function onPreview(preview) {
    fill(verdict, preview ?? routed);
    explanation.hidden = Boolean(preview);
  }

  return el(
    "section.card",
    { "aria-label": "Decision" },
    el("header", {}, el("h2", {}, "Decision"), el("div.badges", {}, facts)),
    verdict,
    explanation,
    ignored.length > 0 && el("p.hint", {}, `The model ignored ${names(ignored)}.`),
    decision.warnings?.length > 0 &&
      notice(
        "warn",
        decision.warnings.map((w) => el("p", {}, w)),
      ),
    weighed && chart(decision, actions, onPreview),
  );
}

/**
 * @param {string[]} called
 * @param {import("../api.js").Decision} decision
 * @returns {string}
 */
function previewText(called, { fallback_agent }) {
  if (called.length > 0) return `Would go to ${names(called)}`;
  return fallback_agent ? `Would fall back to ${fallback_agent}` : "No agent would match";
}

/**
 * @param {import("../api.js").Decision} decision
 * @param {SliderActions} actions
 * @param {(preview: ?string) => void} onPreview
 * @returns {HTMLElement}
 */
function chart(decision, { onSlide, decideWith }, onPreview) {
  const isChoice = decision.mode !== "threshold";
  const own = contestOf(decision);
  let shown = own;
  /** @type {Promise<import("./selection.js").Contest> | undefined} */
  let other;
  const slider = el("input", { type: "range", id: newId(), min: 0, max: 1, step: STEP, oninput });
  // An agent's open question or a decline overrides the threshold, so a preview would be wrong.
  slider.disabled = decision.reason === "continuation" || decision.round > 1;
  const label = el("label", { for: slider.id }, isChoice ? "Minimum" : "Threshold");
  const [reading, caveat] = [el("span.figure"), el("p.hint")];
  const rows = new Map();
  let called = new Set(decision.selected);
  const list = pagedList("Probabilities", BARS_AT_A_TIME, (contender) => {
    const row = barRow(contender);
    rows.set(contender.name, row);
    mark(row, called.has(contender.name));
    return row;
  });
  const element = el("div.chart", {}, el("div.lane.slider", {}, label, slider, reading));
  element.append(list.element, caveat);

  /** @param {number} bar */
  function place(bar) {
    slider.value = bar;
    slider.ariaValueText = reading.textContent = bar > 0 ? percent(bar) : "off";
    measure(element, { bar }).classList.toggle("barless", bar === 0);
  }

  /**
   * A minimum adds “none of these” to the model's options, which changes every probability. So
   * switching it on or off takes one dry run; any other move needs only the known probabilities.
   */
  async function oninput() {
    const bar = Math.min(Math.max(slider.valueAsNumber, isChoice ? 0 : STEP), 1 - STEP);
    place(bar);
    onSlide(decision.mode, bar);
    if (bar > 0 === own.bar > 0) return preview(own, bar);
    if (shown === own) onPreview("Asking the model…");
    const contest = await (other ??= decideWith(bar).then(contestOf)).catch((error) => error);
    if (contest instanceof Error) other = undefined;
    if (slider.valueAsNumber !== bar) return;
    if (contest instanceof Error) onPreview(`No preview: ${contest.message}`);
    else preview(contest, bar);
  }

  /**
   * @param {import("./selection.js").Contest} contest
   * @param {number} bar
   */
  function preview(contest, bar) {
    const selected = bar === own.bar ? null : contest.select(bar);
    called = new Set(selected ?? decision.selected);
    if (contest !== shown) list.show((shown = contest).contenders);
    rows.forEach((row, name) => mark(row, called.has(name)));
    const atLimit = !isChoice && selected?.length === decision.max_agents;
    fill(caveat, atLimit && `max_agents is ${decision.max_agents}.`);
    onPreview(selected && previewText(selected, decision));
  }

  place(own.bar);
  list.show(own.contenders);
  return element;
}

/**
 * @param {import("./selection.js").Contender} contender
 * @returns {HTMLElement}
 */
function barRow({ name, probability, ownBar }) {
  const own = ownBar !== undefined && `own threshold ${percent(ownBar)}`;
  const label = name === null ? el("em", {}, "none of these") : name;
  const row = el(
    "li.lane",
    { "data-own": Boolean(own) },
    el("span.name", { title: name }, label, own && el("small", {}, own)),
    el("span.track", {}, el("span.fill"), el("span.line")),
    el("span.figure", { title: probability }, percent(probability)),
    el("span.unseen.state"),
  );
  return measure(row, own ? { probability, bar: ownBar } : { probability });
}

/**
 * @param {HTMLElement} row
 * @param {boolean} selected
 */
function mark(row, selected) {
  row.classList.toggle("selected", selected);
  fill(row.querySelector(".state"), selected && "selected");
}
