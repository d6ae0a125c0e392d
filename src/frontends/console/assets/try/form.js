// The form in which a request is written.

import { inputOf } from "../api.js";
import { disclosure, field, segments, select, submitButton, toggle } from "../controls.js";
import { el, fill } from "../dom.js";
import { badge } from "../notices.js";
import { Conversation } from "./conversation.js";
import { loadDraft, saveDraft } from "./draft.js";
import { sampleList } from "./samples.js";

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

/**
 * @param {(request: object) => void} route Is given the body of `POST /route`.
 * @returns {{element: HTMLFormElement, setBar: (mode: string, bar: number) => void,
 *   suggest: (agents: import("../api.js").Agent[]) => void, setRouters: (names: string[]) => void,
 *   setBusy: (busy: boolean) => void,
 *   addTurn: (request: object, selected: string[], results: object[]) => void}}
 */
export function requestForm(route) {
  const draft = loadDraft();
  const input = el("textarea", { rows: 3, required: true, dir: "auto", onkeydown });
  input.placeholder = "What would a user ask?";
  const probability = { type: "number", min: 0.001, max: 0.999, step: "any" };
  const threshold = el("input", { ...probability, required: true, value: FIRST_THRESHOLD });
  const minimum = el("input", { ...probability, placeholder: "Off" });
  const bars = {
    threshold: field("Activation threshold", threshold),
    choice: field("Minimum probability", minimum),
  };
  const [execution, dryRun] = [select(EXECUTION_MODES), toggle({ checked: draft.dryRun ?? true })];
  const [modeHint, samples] = [el("p.hint"), sampleList(useSample)];
  const modes = segments("Mode", "mode", MODES);
  modes.append(modeHint);
  const router = select({});
  const routerField = field("Router", router);
  const context = el("textarea.code", { rows: 2, spellcheck: "false" });
  context.placeholder = '{"user": "ada"}';
  const contextHint = "A JSON object for the agents. No model sees it.";
  const contextSign = badge("sent with each request", "accent");
  const contextTitle = ["Send a context ", contextSign];
  const contextPanel = disclosure(contextTitle, field("Context", context, contextHint));
  const conversation = new Conversation(draft.conversation, update);
  const submit = submitButton("Route", "primary");
  const form = el(
    "form.card.request",
    // The browser would restore some of the controls, and fire no event to say so.
    { onsubmit, oninput: update, autocomplete: "off", "aria-label": "Try a request" },
    conversation.transcript,
    field("Request", input, "Text or a JSON object. Enter routes; Shift+Enter adds a line."),
    routerField,
    modes,
    el("div.pair", {}, field("Execution", execution), Object.values(bars)),
    el("label.check", {}, dryRun, "Dry run", el("span.hint", {}, "Decide, but call no agent")),
    conversation.control,
    contextPanel,
    el("div.actions", {}, submit),
    samples.element,
  );
  const mode = form.elements.mode;
  const saved = { input, router, mode, threshold, minimum, execution, context };

  /** @returns {object} Null turns off what the router's own settings may have turned on. */
  function request() {
    const settings = {
      choice: { activation_threshold: null, min_probability: minimum.valueAsNumber || null },
      threshold: { activation_threshold: threshold.valueAsNumber, min_probability: null },
    };
    return {
      input: inputOf(input.value),
      router: router.value || undefined,
      context: context.value.trim() ? inputOf(context.value) : undefined,
      ...conversation.requestFields(),
      ...settings[mode.value],
      tool_execution_mode: execution.value || undefined,
      dry_run: dryRun.checked || undefined,
    };
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (!submit.ariaDisabled) route(request());
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  }

  /** A hidden control is disabled too, or its value could keep the form from being sent. */
  function showMode() {
    fill(modeHint, MODE_HINTS[mode.value]);
    for (const [name, bar] of Object.entries(bars)) {
      bar.hidden = bar.querySelector("input").disabled = name !== mode.value;
    }
  }

  /** Brings the rest of the form, and the saved draft, in line with the controls' values. */
  function update() {
    showMode();
    const isObject = typeof inputOf(context.value.trim() || "{}") === "object";
    context.setCustomValidity(isObject ? "" : 'Enter a JSON object, such as {"user": "ada"}.');
    contextSign.hidden = context.value.trim() === "";
    samples.setDraft(input.value);
    const values = Object.entries(saved).map(([name, control]) => [name, control.value]);
    saveDraft({
      values: Object.fromEntries(values),
      dryRun: dryRun.checked,
      conversation: conversation.state,
    });
  }

  /** @param {string} text A sample, which is routed at once only if that calls no agent. */
  function useSample(text) {
    input.value = text;
    update();
    if (dryRun.checked) form.requestSubmit();
    else input.focus();
  }

  /** @param {string[]} names */
  function setRouters(names) {
    const options = ["", ...names].map((value) =>
      el("option", { value, selected: value === router.value }, value || "Default"),
    );
    fill(router, options);
    routerField.hidden = names.length === 0;
  }

  setRouters(draft.values?.router ? [draft.values.router] : []);
  for (const [name, control] of Object.entries(saved)) {
    control.value = draft.values?.[name] ?? control.value;
  }
  contextPanel.open = context.value !== "";
  update();
  return {
    element: form,
    setRouters,
    setBar(name, bar) {
      mode.value = name;
      bars[name].querySelector("input").value = bar || "";
      update();
    },
    setBusy(busy) {
      // Disabling the button would take the focus from it.
      submit.ariaDisabled = busy ? "true" : null;
    },
    addTurn(sent, selected, results) {
      const unchanged = JSON.stringify(inputOf(input.value)) === JSON.stringify(sent.input);
      if (conversation.record(sent, selected, results) && unchanged) input.value = "";
      update();
    },
    suggest(agents) {
      samples.setAgents(agents);
      update();
    },
  };
}
