// The form in which a request is written.

import { parseJson } from "../api.js";
import { button, field, segments, select, toggle } from "../controls.js";
import { el, fill } from "../dom.js";
import { copyAsCurl } from "./curl.js";

const MODES = { "": "Default", choice: "Choice", threshold: "Threshold" };
const MODE_HINTS = {
  "": "As the router is configured.",
  choice: "Only the most probable agent is called.",
  threshold: "Every agent that reaches the threshold is called.",
};
const EXECUTION_MODES = {
  "": "Default",
  SEQUENTIAL: "Sequential",
  PARALLEL: "Parallel",
  PARALLEL_SUBSCRIBE: "Parallel subscribe",
};
/** More likely than not. */
const FIRST_THRESHOLD = 0.5;
/** Enough to show the idea, without crowding the form. */
const SAMPLES = 3;

/**
 * @param {string} text
 * @returns {string | object} An object, if the text is one in JSON.
 */
function inputOf(text) {
  try {
    return text.trimStart().startsWith("{") ? parseJson(text) : text;
  } catch {
    return text;
  }
}

/**
 * @param {(request: object) => void} route Is given the body of `POST /route`.
 * @returns {{element: HTMLFormElement, setBar: (mode: string, bar: number) => void,
 *   suggest: (agents: import("../api.js").Agent[]) => void}}
 */
export function requestForm(route) {
  const input = el("textarea", { rows: 4, required: true, dir: "auto", onkeydown });
  input.placeholder = "What would a user ask?";
  const probability = { type: "number", min: 0.001, max: 0.999, step: "any" };
  const threshold = el("input", { ...probability, required: true, value: FIRST_THRESHOLD });
  const minimum = el("input", { ...probability, placeholder: "Off" });
  const bars = {
    threshold: field("Activation threshold", threshold),
    choice: field("Minimum probability", minimum),
  };
  const [execution, dryRun] = [select(EXECUTION_MODES), toggle({ checked: true })];
  const [modeHint, samples] = [el("p.hint"), el("div.samples")];
  const modes = segments("Mode", "mode", MODES);
  modes.append(modeHint);
  const copy = button("Copy as curl", () => form.reportValidity() && copyAsCurl(request()));
  const form = el(
    "form.card.request",
    { onsubmit, onchange: showMode, "aria-label": "Try a request" },
    field("Request", input, "Text or a JSON object. Enter routes; Shift+Enter adds a line."),
    modes,
    el("div.pair", {}, field("Execution", execution), Object.values(bars)),
    el("label.check", {}, dryRun, "Dry run", el("span.hint", {}, "Decide, but call no agent")),
    el("div.actions", {}, el("button.primary", {}, "Route"), copy),
    samples,
  );
  const mode = form.elements.mode;

  /** @returns {object} Null turns off what the router's own settings may have turned on. */
  function request() {
    const settings = {
      choice: { activation_threshold: null, min_probability: minimum.valueAsNumber || null },
      threshold: { activation_threshold: threshold.valueAsNumber, min_probability: null },
    };
    return {
      input: inputOf(input.value),
      ...settings[mode.value],
      tool_execution_mode: execution.value || undefined,
      dry_run: dryRun.checked || undefined,
    };
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    route(request());
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  }

  /** A hidden control is disabled too, or its value could keep the form from being sent. */
  function showMode() {
    fill(modeHint, MODE_HINTS[mode.value]);
    for (const [name, bar] of Object.entries(bars)) {
      bar.hidden = bar.querySelector("input").disabled = name !== mode.value;
    }
  }

  /**
   * @param {string} text
   * @returns {HTMLElement}
   */
  function sample(text) {
    return button(text, () => {
      input.value = text;
      form.requestSubmit();
    });
  }

  showMode();
  return {
    element: form,
    setBar(name, bar) {
      mode.value = name;
      bars[name].querySelector("input").value = bar || "";
      showMode();
    },
    suggest(agents) {
      const taught = agents.filter((agent) => agent.enabled && agent.examples.length > 0);
      const buttons = taught.slice(0, SAMPLES).map((agent) => sample(agent.examples[0]));
      fill(
        samples,
        buttons.length > 0 && [el("p.hint", {}, "From your agents' examples"), buttons],
      );
    },
  };
}
