// "Should have gone to": stores feedback on a decision, and says whether it took effect.

import { call, inputOf } from "../api.js";
import { field, toggle } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el, fill } from "../dom.js";
import { asText, names, percent } from "../format.js";
import { badge, notice, toast } from "../notices.js";
import { isWhole, modelChoice } from "./entry.js";

/** The right agent is nearly always among the first few; searching finds the others. */
const OFFERED = 8;

/**
 * @param {import("./entry.js").Entry} entry
 * @param {import("../api.js").Agent[]} agents
 * @param {?string[] | undefined} keyTags
 * @param {(label: import("../labels.js").Label) => void} corrected
 */
export function correct(entry, agents, keyTags, corrected) {
  const probabilities = new Map(Object.entries(entry.probabilities));
  const before = entry.feedback?.expected ?? modelChoice(entry) ?? [];
  const several = entry.mode === "threshold" || before.length > 1;
  // An agent that has been deleted since cannot be unticked, so it starts out that way.
  const chosen = new Set(before.filter((name) => agents.some((agent) => agent.name === name)));
  const rank = ({ name }) => Number(chosen.has(name)) + (probabilities.get(name) ?? 0);
  const ranked = agents.toSorted((a, b) => rank(b) - rank(a));
  const search = el("input", {
    type: "search",
    "aria-label": "Find an agent",
    oninput: offer,
    onkeydown,
  });
  search.placeholder = "Find an agent";
  const options = el("div.options", { role: "group", "aria-label": "Agents" });
  const searchStatus = el("p.hint", { role: "status" });
  const teach = toggle({ checked: entry.feedback?.teach ?? true });
  const typed = !isWhole(entry) && el("textarea", { rows: 3, required: true, dir: "auto" });

  /**
   * @param {?string} name Null is no agent.
   * @param {...import("../dom.js").Child} content
   * @returns {HTMLElement}
   */
  function option(name, ...content) {
    const onchange = ({ target }) => {
      if (!several) chosen.clear();
      if (name !== null) chosen[target.checked ? "add" : "delete"](name);
    };
    const checked = name === null ? chosen.size === 0 : chosen.has(name);
    const type = several ? "checkbox" : "radio";
    return el("label", {}, el("input", { type, name: "agent", checked, onchange }), content);
  }

  /** @returns {import("../api.js").Agent[]} An exact match first, and then the likeliest. */
  function matches() {
    const term = search.value.trim().toLowerCase();
    const isExact = ({ name }) => Number(name.toLowerCase() === term);
    const found = ranked.filter(({ name }) => name.toLowerCase().includes(term));
    return found.sort((a, b) => isExact(b) - isExact(a));
  }

  /** Lists the first matches and every ticked agent, so that Save stores only what is visible. */
  function offer() {
    const found = matches();
    const ticked = ranked.filter(({ name }) => chosen.has(name));
    const listed = new Set([...found.slice(0, OFFERED), ...ticked]);
    const rows = [...listed].map(({ name, enabled }) => {
      const figure =
        probabilities.has(name) && el("span.figure", {}, percent(probabilities.get(name)));
      return option(name, el("span", {}, name), !enabled && badge("disabled", "warn"), figure);
    });
    fill(options, rows, !several && option(null, el("em", {}, "No agent")));
    const unlisted = found.filter((agent) => !listed.has(agent)).length;
    fill(
      searchStatus,
      found.length === 0 && "No agent has such a name.",
      unlisted > 0 && `${unlisted} more not shown. Type to narrow the list.`,
    );
  }

  /** @param {KeyboardEvent} event Enter in the search ticks the first match, and does not save. */
  function onkeydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (matches().length === 0) return;
    const first = options.querySelector("input");
    if (search.value.trim() && !first.checked) first.click();
    first.focus();
  }

  async function submit() {
    const input = typed ? inputOf(typed.value) : undefined;
    const feedback = { input, expected: [...chosen], teach: teach.checked };
    const label = await sendFeedback(entry, feedback, keyTags);
    dialog.close();
    corrected(label);
    reportEffect(label);
  }

  offer();
  const dialog = openDialog({
    title: "Should have gone to…",
    content: [
      entry.input !== undefined && el("blockquote.clamped", { dir: "auto" }, asText(entry.input)),
      typed && field("Request", typed, whyTyped(entry)),
      agents.length > OFFERED && search,
      options,
      searchStatus,
      several && el("p.hint", {}, "Tick every agent that should get it, or none."),
      el("label.check", {}, teach, "Use this correction for routing"),
      el("p.hint", {}, "Switch this off to keep it only as a test case."),
    ],
    action: "Save",
    submit,
  });
}

/**
 * @param {import("./entry.js").Entry} entry
 * @returns {string}
 */
function whyTyped({ input, input_truncated, has_history }) {
  if (input_truncated) return "Only the start of this request was kept. Paste all of it.";
  const what = has_history
    ? "The turns before this request are not available, so word it to be clear by itself."
    : "Type the request as it was sent.";
  const keep = "Its text was not kept. To keep texts, set server.record_inputs = true.";
  return input === undefined ? `${what} ${keep}` : what;
}

/**
 * @typedef {import("../labels.js").Label &
 *   {in_effect: boolean, in_effect_for?: string[], warnings?: string[]}} SavedFeedback
 * @param {import("./entry.js").Entry} entry
 * @param {{input?: unknown, expected: string[], teach: boolean}} feedback
 * @param {?string[] | undefined} keyTags
 * @returns {Promise<SavedFeedback>}
 */
async function sendFeedback(entry, feedback, keyTags) {
  const post = (subject) => call("POST", "feedback", { body: { ...feedback, ...subject } });
  try {
    return await post({ decision_id: entry.id });
  } catch (problem) {
    // A busy router soon drops a decision from its log. Its router and key tags can replace the id,
    // unless the decision depended on more than the text.
    if (problem.status !== 404 || entry.history || entry.agents) throw problem;
    // A team's admin corrects the decision of a shared key only for its own team.
    const isOwn = !keyTags || entry.key_tags?.every((tag) => keyTags.includes(tag));
    const input = feedback.input ?? entry.input;
    return post({ input, router: entry.router, key_tags: isOwn ? entry.key_tags : keyTags });
  }
}

/**
 * A toast disappears by itself, so a warning or an unexpected outcome gets a dialog.
 * @param {SavedFeedback} reply
 */
function reportEffect({ expected, teach, in_effect, in_effect_for: keys = [], warnings = [] }) {
  const target = names(expected) || "no agent";
  const whose = keys.length > 0 ? ` for the key${keys.length > 1 ? "s" : ""} ${names(keys)}` : "";
  let outcome = `Saved, but this text does not go to ${target} yet.`;
  if (!teach) outcome = "Saved as a test case only. It is not used for routing.";
  else if (in_effect) outcome = `Saved. This text now goes to ${target}${whose}.`;
  else if (whose) outcome = `Saved, but this text goes to ${target} only${whose}.`;
  else if (expected.length === 0) outcome = "Saved, but this text still goes to an agent.";
  const asIntended = in_effect || !teach;
  if (asIntended && warnings.length === 0) return toast(outcome);
  openDialog({
    title: asIntended ? "Saved with a warning" : "The correction is not in effect",
    content: [el("p", {}, outcome), warnings.map((warning) => notice("warn", warning))],
  });
}
