// "Should have gone to": labels a decision, and teaches the agent by one more example.

import { agentPath, call } from "../api.js";
import { toggle } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el, fill } from "../dom.js";
import { asText, names, percent } from "../format.js";
import { badge, toast } from "../notices.js";
import { expectedOf, keepCorrection } from "./cases.js";

/** The right agent is nearly always among the first few; searching finds the others. */
const OFFERED = 8;

/**
 * @param {import("./cases.js").Entry} entry
 * @param {import("../api.js").Agent[]} agents
 * @param {() => void} corrected
 */
export function correct(entry, agents, corrected) {
  const several = entry.mode === "threshold";
  const probabilities = new Map(Object.entries(entry.probabilities));
  const before = expectedOf(entry) ?? [];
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
  const teach = toggle({ checked: true });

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

  /** Lists the likeliest agents among those that the search finds. */
  function offer() {
    const term = search.value.trim().toLowerCase();
    const found = ranked.filter(({ name }) => name.toLowerCase().includes(term));
    const rows = found.slice(0, Math.max(OFFERED, before.length)).map(({ name, source }) => {
      const figure =
        probabilities.has(name) && el("span.figure", {}, percent(probabilities.get(name)));
      return option(
        name,
        el("span", {}, name),
        source === "config" && badge("config file"),
        figure,
      );
    });
    fill(options, rows, !several && option(null, el("em", {}, "No agent")));
  }

  /** @param {KeyboardEvent} event Enter in the search would save before anything is picked. */
  function onkeydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    options.querySelector("input")?.focus();
  }

  /** Of several agents, those that had the request already need no example of it. */
  async function submit() {
    const learns = ({ name }) => chosen.has(name) && !(several && entry.selected.includes(name));
    const pupils = teach.checked ? agents.filter(learns) : [];
    const [taught, fixed] = [[], []];
    for (const { name, source } of pupils) {
      (source === "config" ? fixed : taught).push(name);
      const body = { examples: [asText(entry.input)] };
      if (source !== "config") await call("POST", `${agentPath(name)}/examples`, { body });
    }
    keepCorrection(entry, [...chosen]);
    const report = [
      taught.length > 0 ? `Added to the examples of ${names(taught)}.` : "Labelled for export.",
      fixed.length > 0 ? `Examples of ${names(fixed)} must be added in the config file.` : "",
    ];
    toast(report.join(" "));
    dialog.close();
    corrected();
  }

  offer();
  const dialog = openDialog({
    title: "Should have gone to…",
    content: [
      el("blockquote.clamped", { dir: "auto" }, asText(entry.input)),
      agents.length > OFFERED && search,
      options,
      several && el("p.hint", {}, "Tick every agent that should get it, or none."),
      el("label.check", {}, teach, "Add the input to the agent's examples"),
    ],
    action: "Save",
    submit,
  });
}
