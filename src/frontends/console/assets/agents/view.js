// Agents: find, add, change and switch off the agents that the router chooses among.

import { listAgents, parseExactJson } from "../api.js";
import { button, select, toggle } from "../controls.js";
import { el, fill } from "../dom.js";
import { count } from "../format.js";
import { loadIdentity, readOnlyReason } from "../identity.js";
import { unavailable } from "../key.js";
import { badge, blank, heading, toast } from "../notices.js";
import { pagedList } from "../paged.js";
import { addAgent, addFromA2a, editAgent, writeAgent } from "./editor.js";
import { generationBadge, generationProgress } from "./generated.js";
import { listOverlaps, overlapWarning } from "./overlaps.js";
import { pollAgents, polledState } from "./poll.js";

/** @typedef {import("../api.js").Agent} Agent */

/** A few screens. */
const ROWS_AT_A_TIME = 50;
const STATES = {
  "": "All agents",
  enabled: "Enabled",
  disabled: "Disabled",
  failing: "Breaker open",
};
const IN_STATE = {
  "": () => true,
  enabled: (agent) => agent.enabled,
  disabled: (agent) => !agent.enabled,
  failing: (agent) => agent.breaker !== "closed",
};

/**
 * @param {Agent} agent
 * @param {string[]} terms In lower case.
 * @returns {boolean}
 */
function matches({ name, description, url, protocol, tags, examples }, terms) {
  if (terms.length === 0) return true;
  const text = [name, description, url, protocol, ...tags, ...examples].join("\n").toLowerCase();
  return terms.every((term) => text.includes(term));
}

/**
 * @param {Agent} agent
 * @param {string[]} terms In lower case.
 * @returns {number} Lowest for the exact name, then for other matches in the name.
 */
function searchRank(agent, terms) {
  const [name, query] = [agent.name.toLowerCase(), terms.join(" ")];
  if (name === query) return 0;
  if (name.startsWith(query)) return 1;
  return terms.every((term) => name.includes(term)) ? 2 : 3;
}

/**
 * @param {Agent} agent
 * @returns {import("../dom.js").Child[]}
 */
function badges(agent) {
  return [
    el("h2", {}, agent.name),
    !agent.enabled && badge("disabled"),
    agent.breaker === "open" && badge("breaker open", "bad"),
    agent.breaker === "half_open" && badge("breaker half open", "warn"),
    generationBadge(agent),
    agent.source === "config" && badge("config file"),
    agent.tags.map((tag) => badge(tag, "accent")),
  ];
}

/** @returns {import("../main.js").View} */
export function agentsView() {
  /** @type {Agent[]} */
  let agents = [];
  /** @type {?string[]} */
  let keyTags = null;
  let latest = 0;
  const search = el("input", {
    type: "search",
    "aria-label": "Search agents",
    oninput: () => show(),
  });
  search.placeholder = "Search by name, tag or any word";
  const state = select(STATES, { "aria-label": "State", onchange: () => show() });
  const [tally, warning, body] = [el("span.hint", { role: "status" }), el("div.remark"), el("div")];
  const progress = el("div.remark");
  const list = pagedList("Agents", ROWS_AT_A_TIME, row);
  const nothing = el("p.nothing", {}, "No agent matches.");
  const toolbar = el("div.toolbar", {}, search, state, tally);
  const table = el("div.card.rows", {}, toolbar, list.element, nothing);
  const adders = () => [
    button("Add from A2A URL", () => addFromA2a(keyTags, changed)),
    button("Add agent", () => addAgent(keyTags, changed), { class: "primary" }),
  ];
  const actions = el("div.actions", { hidden: true }, adders());
  const top = heading("Agents", "The services that the router chooses among.", actions);

  /**
   * @param {Agent} agent
   * @returns {HTMLElement}
   */
  function row(agent) {
    const { name, enabled, examples, protocol, url } = agent;
    const fixed = Boolean(readOnlyReason(agent, keyTags));
    const label = { "aria-label": `${name} enabled` };
    const onclick = (event) => event.detail > 1 && event.preventDefault();
    const onchange = (event) => setEnabled(agent, event.target);
    const action = fixed ? "View" : "Edit";
    const open = { class: "small", "aria-label": `${action} ${name}`, "data-agent": name };
    return el(
      "li.agent",
      { "data-disabled": !enabled },
      toggle({ ...label, checked: enabled, disabled: fixed, onclick, onchange }),
      el(
        "div.about",
        {},
        el("div.badges", { "data-badges": name }, badges(agent)),
        agent.description !== name && el("p.clamped", { dir: "auto" }, agent.description),
      ),
      el(
        "div.where",
        {},
        el("code", { title: url }, url),
        `${protocol} · ${count(examples.length, "example")}`,
      ),
      button(action, () => editAgent(agent, keyTags, changed), open),
    );
  }

  /**
   * @param {Agent} agent
   * @param {HTMLInputElement} control
   */
  async function setEnabled(agent, control) {
    const body = { enabled: control.checked };
    const onConflict = async () => {
      changed();
      return `${agent.name} was changed elsewhere, so nothing was saved. Try again.`;
    };
    try {
      Object.assign(agent, await writeAgent("PATCH", agent, { body }, onConflict));
      const [fresh, focused] = [row(agent), document.activeElement === control];
      control.closest("li").replaceWith(fresh);
      if (focused) fresh.querySelector("input").focus();
      warn();
    } catch (error) {
      control.checked = agent.enabled;
      toast(error.message);
    }
  }

  /** @param {boolean} [keep] Whether as many rows stay drawn. */
  function show(keep) {
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = agents.filter((agent) => IN_STATE[state.value](agent) && matches(agent, terms));
    found.sort((a, b) => searchRank(a, terms) - searchRank(b, terms));
    const all = count(agents.length, "agent");
    fill(tally, found.length < agents.length ? `${found.length} of ${all}` : all);
    nothing.hidden = found.length > 0;
    list.show(found, keep);
    fill(progress, generationProgress(agents));
  }

  /**
   * Redraws only the badges where it can, so that the focus stays.
   * @param {Map<string, Partial<Agent>>} states
   */
  function showPolled(states) {
    const differs = (it) => JSON.stringify(states.get(it.name)) !== JSON.stringify(polledState(it));
    const stale = agents.filter((it) => states.has(it.name) && differs(it));
    for (const agent of stale) {
      Object.assign(agent, states.get(agent.name));
      const shown = table.querySelector(`[data-badges="${CSS.escape(agent.name)}"]`);
      if (shown) fill(shown, badges(agent));
    }
    if (stale.length > 0) fill(progress, generationProgress(agents));
    if (stale.length > 0 && state.value === "failing") show(true);
  }

  /** Finding overlaps may take a while, so the list does not wait for it. */
  async function warn() {
    const turn = latest;
    const overlaps = agents.length > 1 ? await listOverlaps() : [];
    if (turn === latest) fill(warning, overlaps.length > 0 && overlapWarning(overlaps));
  }

  /** Reads the agents again. */
  async function refresh() {
    const turn = ++latest;
    const [listed, identity] = await Promise.all([
      listAgents({ parse: parseExactJson }).catch((problem) => problem),
      loadIdentity(),
    ]);
    if (turn !== latest) return;
    keyTags = identity?.tags;
    agents = Array.isArray(listed) ? listed : [];
    actions.hidden = agents.length === 0;
    if (!Array.isArray(listed)) fill(body, unavailable(listed));
    else if (agents.length === 0) fill(body, firstAgent(adders()));
    else if (body.firstChild !== table) fill(body, table);
    show(true);
    warn();
  }

  /**
   * Drawing the rows anew drops the focus, so it is put back.
   * @param {string} [name]
   */
  async function changed(name) {
    await refresh();
    const openers = [...table.querySelectorAll("[data-agent]")];
    const opener = openers.find((one) => one.dataset.agent === name);
    (opener ?? top.querySelector("h1")).focus();
  }

  pollAgents(table, showPolled);
  return { title: "Agents", element: el("div", {}, top, progress, warning, body), refresh };
}

/**
 * @param {HTMLElement[]} actions
 * @returns {HTMLElement}
 */
function firstAgent(actions) {
  const text = [
    "An agent is any HTTP, OpenAI-compatible, A2A, ADK or MCP service. Give it a description and ",
    "a few example requests, and the router sends it more like them. To look around with sample ",
    "agents, run ",
    el("code", {}, "decision-router demo"),
    ".",
  ];
  return blank("Add your first agent", text, ...actions);
}
