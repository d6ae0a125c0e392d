// Decisions: review what the router decided lately, correct it, and export it as cases.

import { LARGEST_PAGE, call, listAgents } from "../api.js";
import { button, select } from "../controls.js";
import { el, fill, newId } from "../dom.js";
import { exportCases } from "../export.js";
import { asText, count, dateTime, duration, names, percent, words } from "../format.js";
import { loadIdentity } from "../identity.js";
import { unavailable } from "../key.js";
import { badge, blank, failure, heading, notice, toast } from "../notices.js";
import { pagedList } from "../paged.js";
import { correct } from "./correction.js";
import { isWhole, labelKey, modelChoice } from "./entry.js";

/** @typedef {import("./entry.js").Entry} Entry */

/** A few screens. */
const ROWS_AT_A_TIME = 50;
/** Under this percentage, a model is torn enough for its decision to deserve a look. */
const FIRST_DOUBT = 60;
/** The agents that came closest, which is what explains a wrong turn. */
const RUNNERS_UP = 2;
const KINDS = {
  "": "All decisions",
  fallback: "Fallback",
  no_match: "No match",
  declined: "Declined",
  below: "Low probability",
};
const ORDERS = { newest: "Newest first", confidence: "Least confident first" };

/**
 * @param {Entry} entry
 * @returns {import("../dom.js").Child[]} Who got it, and who nearly did.
 */
function destination(entry) {
  const { selected, declined = [], failed, probabilities, reason, error, abandoned } = entry;
  const known = new Map(Object.entries(probabilities));
  const weighed = (name) => (known.has(name) ? `${name} ${percent(known.get(name))}` : name);
  const called = [...new Set([...declined, ...selected])];
  const chips = called.map((name) => {
    if (declined.includes(name)) return badge(`${name} · declined`, "warn");
    if (failed.includes(name)) return badge(`${weighed(name)} · failed`, "bad");
    return badge(weighed(name), "accent");
  });
  const others = [...known]
    .filter(([name]) => !called.includes(name))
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
  const facts = [
    dateTime(entry.time_ms),
    entry.router && `router ${entry.router}`,
    entry.key && `key ${entry.key}`,
    entry.conversation_id && `conversation ${entry.conversation_id}`,
    entry.mode,
    entry.model,
    duration(entry.duration_ms),
    entry.fallback_cause && words(entry.fallback_cause),
    entry.round && `round ${entry.round}`,
    entry.excluded?.length > 0 && `without ${names(entry.excluded)}`,
    entry.has_history && "with history",
    entry.agents && `among ${names(entry.agents)}`,
    entry.own_question && "custom question",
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
    "The requests' texts are not kept, so a correction asks you to type the text. To keep them, ",
    "and to export decisions, set ",
    setting,
    " in the config file.",
  );
}

/** @returns {HTMLElement} */
function noDecisions() {
  const link = el("a.button.primary", { href: "#try" }, "Try a request");
  return blank("No decisions yet", "Each routed request shows up here.", link);
}

/** @returns {import("../main.js").View} */
export function decisionsView() {
  /** @type {Entry[]} */
  let entries = [];
  let [agents, latest, persisted] = [[], 0, false];
  /** @type {?string[] | undefined} */
  let keyTags;
  /** @type {string | undefined} The cursor of the next older page. */
  let cursor;
  const known = el("datalist", { id: newId() });
  const agent = el("input", { type: "search", list: known.id, "aria-label": "Agent" });
  agent.placeholder = "Filter by agent";
  const kind = select(KINDS, { "aria-label": "Kind" });
  const bar = el("input", { type: "number", min: 0, max: 100, step: 5, value: FIRST_DOUBT });
  const below = el("label.inline", { hidden: true }, "Below", bar, "%");
  for (const filter of [agent, kind, bar]) filter.addEventListener("input", load);
  const order = select(ORDERS, { "aria-label": "Order", onchange: () => show() });
  const older = button("Load older", loadOlder, { class: "small", hidden: true });
  const exportStatus = el("div.remark", { role: "status" });
  const [tally, remark, body] = [el("span.hint", { role: "status" }), el("div.remark"), el("div")];
  const list = pagedList("Decisions", ROWS_AT_A_TIME, row);
  const nothing = el("p.nothing", {}, "No decision passes these filters.");
  const toolbar = el("div.toolbar", {}, agent, known, kind, below, order, tally, older);
  const table = el("div.card.rows", {}, toolbar, list.element, nothing);
  const exporter = button("Export as cases", exportList, { disabled: true });

  /**
   * @param {Entry} entry
   * @returns {HTMLElement}
   */
  function row(entry) {
    const { feedback } = entry;
    const input =
      entry.input === undefined
        ? el("p.hint", {}, el("code", {}, entry.id))
        : el("p.clamped", { dir: "auto", title: asText(entry.input) }, asText(entry.input));
    const correction = feedback && [
      badge(`should be ${names(feedback.expected) || "no agent"}`, "good"),
      !feedback.teach && badge("test case only"),
    ];
    const open = () => correct(entry, agents, keyTags, (label) => showCorrection(entry, label));
    return el(
      "li.decision",
      {},
      el("div.about", {}, input, circumstances(entry)),
      el("div.went", {}, destination(entry), correction && el("div.badges", {}, correction)),
      button("Should have gone to…", open, { class: "small", "data-decision": entry.id }),
    );
  }

  /**
   * A label belongs to an input and a router, so it applies to every decision that shares both,
   * unless that decision had another history. It replaces the label that such a decision had.
   * @param {Entry} corrected
   * @param {import("../labels.js").Label} label
   */
  function showCorrection(corrected, { id, expected, teach }) {
    const key = isWhole(corrected) && labelKey(corrected);
    for (const entry of entries) {
      if (entry !== corrected && (!isWhole(entry) || labelKey(entry) !== key)) continue;
      const applies = !entry.history?.length || asText(entry.history) === asText(corrected.history);
      entry.feedback = applies ? { id, expected, teach } : undefined;
    }
    show(true);
    table.querySelector(`[data-decision="${CSS.escape(corrected.id)}"]`)?.focus();
  }

  /** Exports every decision that passes the filters, whether or not it has been loaded. */
  function exportList() {
    const routers = entries.map(({ router }) => router ?? "");
    exportCases("decisions", Object.fromEntries(filters()), routers, exportStatus);
  }

  /** @param {boolean} [keep] Whether as many rows stay drawn. */
  function show(keep) {
    // No probability is as high as 2, so decisions without one come last.
    const byConfidence = (a, b) => (a.probability ?? 2) - (b.probability ?? 2);
    list.show(order.value === "confidence" ? entries.toSorted(byConfidence) : entries, keep);
    fill(tally, count(entries.length, "decision"), !persisted && " on this replica");
    nothing.hidden = entries.length > 0;
    older.hidden = !cursor;
    exporter.disabled = !entries.some((it) => isWhole(it) && (it.feedback || modelChoice(it)));
  }

  /** @returns {URLSearchParams} */
  function filters() {
    const query = new URLSearchParams();
    if (agent.value.trim()) query.set("agent_contains", agent.value.trim());
    const percentage = Math.min(Math.max(Number(bar.value || FIRST_DOUBT), 0), 100);
    if (kind.value === "below") query.set("below", percentage / 100);
    else if (kind.value) query.set(kind.value, true);
    return query;
  }

  /** Reads the decisions that pass the filters. */
  async function load() {
    const [turn, query] = [++latest, filters()];
    const filtered = query.size > 0;
    below.hidden = kind.value !== "below";
    cursor = undefined;
    query.set("limit", LARGEST_PAGE);
    const reply = await call("GET", `decisions?${query}`).catch((problem) => ({ problem }));
    if (turn !== latest) return;
    entries = reply.decisions ?? [];
    [cursor, persisted] = [reply.next_cursor, Boolean(reply.persisted)];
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
    fill(exportStatus);
    show();
  }

  /** Appends the next page of the decisions that pass the filters. */
  async function loadOlder() {
    if (!cursor) return;
    const [turn, query] = [++latest, filters()];
    query.set("limit", LARGEST_PAGE);
    query.set("cursor", cursor);
    const reply = await call("GET", `decisions?${query}`).catch((problem) => ({ problem }));
    if (turn !== latest) return;
    if (reply.problem) return toast(reply.problem.message);
    [entries, cursor] = [[...entries, ...reply.decisions], reply.next_cursor];
    show(true);
    if (older.hidden) order.focus();
  }

  /** The agents come first, since a correction picks among them. */
  async function refresh() {
    const listing = listAgents().catch(() => agents);
    const [listed, identity] = await Promise.all([listing, loadIdentity()]);
    [agents, keyTags] = [listed, identity?.tags];
    fill(
      known,
      agents.map(({ name }) => el("option", { value: name })),
    );
    await load();
  }

  const text = "Review what the router decided, and correct it.";
  const top = heading("Decisions", text, button("Refresh", refresh), exporter);
  return { title: "Decisions", element: el("div", {}, top, remark, exportStatus, body), refresh };
}
