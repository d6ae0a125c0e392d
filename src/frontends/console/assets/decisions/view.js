// Decisions: review what the router decided lately, correct it, and export it as cases.

import { LARGEST_PAGE, call, listAgents } from "../api.js";
import { button, select } from "../controls.js";
import { el, fill, newId } from "../dom.js";
import { asText, count, duration, names, percent, words } from "../format.js";
import { unavailable } from "../key.js";
import { badge, blank, failure, heading, notice, toast } from "../notices.js";
import { pagedList } from "../paged.js";
import { casesOf, correctionOf, download, isWhole } from "./cases.js";
import { correct } from "./correction.js";

/** @typedef {import("./cases.js").Entry} Entry */

/** A few screens. */
const ROWS_AT_A_TIME = 50;
/** Under this, a model is torn enough for its decision to deserve a look. */
const FIRST_DOUBT = 0.6;
/** The agents that came closest, which is what explains a wrong turn. */
const RUNNERS_UP = 2;
const KINDS = {
  "": "All decisions",
  fallback: "Fallback",
  no_match: "No match",
  below: "Low probability",
};

/**
 * @param {Entry} entry
 * @returns {import("../dom.js").Child[]} Who got it, and who nearly did.
 */
function destination({ selected, failed, probabilities, reason, error, abandoned }) {
  const known = new Map(Object.entries(probabilities));
  const weighed = (name) => (known.has(name) ? `${name} ${percent(known.get(name))}` : name);
  const chips = selected.map((name) =>
    failed.includes(name)
      ? badge(`${weighed(name)} · failed`, "bad")
      : badge(weighed(name), "accent"),
  );
  const others = [...known]
    .filter(([name]) => !selected.includes(name))
    .sort((a, b) => b[1] - a[1]);
  const closest = others.slice(0, RUNNERS_UP).map(([name]) => weighed(name));
  const why =
    reason === "fallback" ? badge("fallback", "warn") : reason !== "model" && badge(words(reason));
  const unmatched = selected.length === 0 && reason !== "undecided" && badge("no match", "warn");
  const ending = error ? badge(words(error), "bad") : abandoned && badge("abandoned", "warn");
  return [
    el("div.badges", {}, chips, unmatched, why, ending),
    closest.length > 0 && el("p.hint", {}, `Next: ${closest.join(", ")}`),
  ];
}

/**
 * @param {Entry} entry
 * @returns {HTMLElement}
 */
function circumstances(entry) {
  const time = new Date(entry.time_ms);
  const today = time.toDateString() === new Date().toDateString();
  const facts = [
    today ? time.toLocaleTimeString() : time.toLocaleString(),
    entry.router && `router ${entry.router}`,
    entry.mode,
    entry.model,
    duration(entry.duration_ms),
    entry.fallback_cause && words(entry.fallback_cause),
    entry.dry_run && "dry run",
    entry.input_truncated && "only the start was kept",
  ];
  return el("p.hint", { title: entry.id }, facts.filter(Boolean).join(" · "));
}

/** @returns {HTMLElement} */
function inputsAreOff() {
  const setting = el("code", {}, "server.record_inputs = true");
  return notice(
    "accent",
    "Inputs are not kept. To correct and export decisions, set ",
    setting,
    ".",
  );
}

/** @returns {HTMLElement} */
function noDecisions() {
  const link = el("a.button.primary", { href: "#try" }, "Try a request");
  return blank("No decisions yet", "Each request that this replica routes shows up here.", link);
}

/** @returns {import("../main.js").View} */
export function decisionsView() {
  /** @type {Entry[]} */
  let entries = [];
  let [agents, latest] = [[], 0];
  const known = el("datalist", { id: newId() });
  const agent = el("input", { type: "search", list: known.id, "aria-label": "Agent" });
  agent.placeholder = "Filter by agent";
  const kind = select(KINDS, { "aria-label": "Kind" });
  const bar = el("input", { type: "number", min: 0, max: 1, step: 0.05, value: FIRST_DOUBT });
  const below = el("label.inline", { hidden: true }, "Below", bar);
  const [tally, remark, body] = [el("span.hint", { role: "status" }), el("div.remark"), el("div")];
  const list = pagedList("Decisions", ROWS_AT_A_TIME, row);
  const nothing = el("p.nothing", {}, "No decision passes these filters.");
  const toolbar = el("div.toolbar", { oninput: load }, agent, known, kind, below, tally);
  const table = el("div.card.rows", {}, toolbar, list.element, nothing);
  const exporter = button("Export as cases", exportCases, { disabled: true });

  /**
   * @param {Entry} entry
   * @returns {HTMLElement}
   */
  function row(entry) {
    const correction = correctionOf(entry);
    const input =
      entry.input === undefined
        ? el("p.hint", {}, el("code", {}, entry.id))
        : el("p.clamped", { dir: "auto", title: asText(entry.input) }, asText(entry.input));
    const label = correction && `should be ${names(correction) || "no agent"}`;
    const redraw = () => {
      const fresh = row(entry);
      element.replaceWith(fresh);
      fresh.querySelector("button").focus();
      exporter.disabled = false;
    };
    const element = el(
      "li.decision",
      {},
      el("div.about", {}, input, circumstances(entry)),
      el("div.went", {}, destination(entry), label && badge(label, "good")),
      isWhole(entry) &&
        button("Should have gone to…", () => correct(entry, agents, redraw), { class: "small" }),
    );
    return element;
  }

  /** Exports what the filters show. */
  function exportCases() {
    const cases = casesOf(entries);
    const rest = entries.length - cases.length;
    download(cases);
    const skipped =
      rest > 0 ? ` Left out: ${rest} repeated, cut short or not judged by a model.` : "";
    toast(`Exported ${count(cases.length, "case")}.${skipped}`);
  }

  /** @returns {URLSearchParams} */
  function filters() {
    const query = new URLSearchParams();
    if (agent.value.trim()) query.set("agent", agent.value.trim());
    if (kind.value === "below") query.set("below", bar.value || FIRST_DOUBT);
    else if (kind.value) query.set(kind.value, true);
    return query;
  }

  /** Reads the decisions that pass the filters. */
  async function load() {
    const [turn, query] = [++latest, filters()];
    const filtered = query.size > 0;
    below.hidden = kind.value !== "below";
    query.set("limit", LARGEST_PAGE);
    const reply = await call("GET", `decisions?${query}`).catch((problem) => ({ problem }));
    if (turn !== latest) return;
    entries = reply.decisions ?? [];
    // Taking the filters away in mid-word would take the focus with them.
    const filtering = filtered || toolbar.contains(document.activeElement);
    // The filters stay, or one that is refused could not be mended.
    const refused = reply.problem?.status === 422;
    if (reply.problem && !refused) fill(body, unavailable(reply.problem));
    else if (entries.length === 0 && !filtering) fill(body, noDecisions());
    else if (body.firstChild !== table) fill(body, table);
    fill(
      remark,
      refused && failure(reply.problem),
      reply.records_inputs === false && inputsAreOff(),
    );
    fill(tally, count(entries.length, "decision"));
    nothing.hidden = entries.length > 0;
    exporter.disabled = casesOf(entries).length === 0;
    list.show(entries);
  }

  /** The agents come first, since a correction picks among them. */
  async function refresh() {
    agents = await listAgents().catch(() => agents);
    fill(
      known,
      agents.map(({ name }) => el("option", { value: name })),
    );
    await load();
  }

  const text = "What this replica decided lately, the newest first.";
  const top = heading("Decisions", text, button("Refresh", refresh), exporter);
  return { title: "Decisions", element: el("div", {}, top, remark, body), refresh };
}
