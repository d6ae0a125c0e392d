// Try: route a request, and see why it went where it did.

import { Problem, call, listAgents, listTargets } from "../api.js";
import { button } from "../controls.js";
import { el, fill } from "../dom.js";
import { names } from "../format.js";
import { loadIdentity } from "../identity.js";
import { blank, failure, heading } from "../notices.js";
import { copyAsCurl } from "./curl.js";
import { decisionCard } from "./decision.js";
import { routeEvents } from "./events.js";
import { requestForm } from "./form.js";
import { Timeline } from "./timeline.js";

/** @returns {HTMLElement} */
function invitation() {
  const text = "Route a request to see each agent's probability, who is called, and what they say.";
  return blank("Nothing routed yet", text);
}

/**
 * @typedef {object} Reach What is known of the key and its agents.
 * @property {?import("../identity.js").Identity} [identity]
 * @property {string[]} [enabled] The names of the enabled agents that the key reaches.
 * @property {?import("../api.js").Agent[]} [agents] Null if the key may not list them.
 */

/**
 * Says why a request has no candidate.
 * @param {Reach} reach
 * @param {string} [router]
 * @returns {HTMLElement}
 */
function noCandidates({ identity, enabled = [], agents }, router) {
  const link = agents && el("a.button.primary", { href: "#agents" }, "Go to Agents");
  const tags = identity?.tags?.join(", ");
  if (enabled.length > 0) {
    const section = router ? `[routers.${router}]` : "[routing]";
    const whose = tags ? `with this key's tags (${tags}) ` : "";
    const text = `No enabled agent ${whose}passes the agents and tags settings of ${section}.`;
    return blank("This router reaches no agent", text, link);
  }
  if (tags) {
    const text = `It reaches only the agents with one of its tags (${tags}), and none is enabled.`;
    return blank("This key reaches no agent", text, link);
  }
  if (agents?.length === 0) {
    const text = "The router chooses among agents. Add one, then come back.";
    return blank("No agents yet", text, link);
  }
  return blank("No agent is enabled", "An admin has to add or enable one.", link);
}

/**
 * @param {object} request
 * @param {number} minimum 0 is none.
 * @returns {Promise<import("../api.js").Decision>} What the request would get with that minimum.
 */
async function dryRun({ input, router, history, exclude_agents }, minimum) {
  const settings = { activation_threshold: null, min_probability: minimum || null };
  const body = { input, router, history, exclude_agents, ...settings, dry_run: true };
  return (await call("POST", "route", { body })).decision;
}

/** @returns {import("../main.js").View} */
export function tryView() {
  const form = requestForm(route);
  const outcome = el("div.outcome", { tabindex: -1 }, invitation());
  // A screen reader tells of changes to a region that was there before, not of a new card.
  const spoken = el("p.unseen", { role: "status" });
  /** @type {AbortController | undefined} Set while a request runs. */
  let current;
  /** @type {object | undefined} The latest request. */
  let sent;
  const activity = el("span");
  const stop = button("Stop", () => current?.abort(), { class: "small" });
  const progress = el("div.running", { hidden: true }, activity, stop);
  const copy = button("Copy as curl", () => copyAsCurl(sent), { hidden: true });
  /** @type {string[]} The agents that the latest request excluded or went to. */
  let tried = [];
  const reroute = button("Wrong agent", () => route({ ...sent, exclude_agents: tried }), {
    hidden: true,
  });

  /** @param {object} request */
  async function route(request) {
    const run = (current = new AbortController());
    let [card, decision, timeline] = [undefined, undefined, undefined];
    const results = [];
    const slider = { onSlide: form.setBar, decideWith: (minimum) => dryRun(request, minimum) };
    [sent, copy.hidden, tried] = [request, false, request.exclude_agents ?? []];
    if (document.activeElement === reroute) outcome.focus({ preventScroll: true });
    reroute.hidden = true;
    // The last outcome stays, dimmed, so that a quick decision does not make the page jump.
    if (!outcome.querySelector("section")) {
      fill(outcome, blank("Deciding…", "Waiting for the decision model."));
    }
    outcome.ariaBusy = "true";
    showProgress("Deciding…");
    try {
      for await (const { name, data } of routeEvents(request, run.signal)) {
        // The last event has the warnings that arose after the decision, too.
        if (card && data.decision?.warnings?.length > (decision.warnings?.length ?? 0)) {
          card.replaceWith(decisionCard(data.decision, request, slider));
        }
        if (name === "decision") {
          const calls = !request.dry_run && data.selected.length > 0;
          // Each round of calls has its own decision.
          const declined = results.filter(({ status }) => status === "declined");
          timeline?.end({ status: "error" });
          if (calls || declined.length > 0) timeline = new Timeline(data, declined);
          tried = [...tried, ...data.selected];
          [card, decision] = [decisionCard(data, request, slider), data];
          fill(outcome, timeline?.answers, card, timeline?.element);
          fill(spoken, `Selected: ${names(data.selected) || "no agent"}`);
          outcome.ariaBusy = null;
          if (calls) showProgress("Waiting for the agents…");
          reveal(outcome.firstElementChild);
        } else if (name === "delta") timeline?.delta(data);
        else if (name === "result") {
          results.push(data);
          timeline?.result(data);
        } else if (name === "done") {
          timeline?.end(data);
          const answers = decision.selected.flatMap((it) => results.filter((r) => r.agent === it));
          form.addTurn(request, decision.selected, answers);
          reroute.hidden = decision.selected.length === 0 || decision.reason === "fallback";
        } else if (name === "error") throw new Problem(data);
      }
    } catch (error) {
      const stopped = run.signal.aborted;
      timeline?.end({ status: stopped ? "stopped" : "error" });
      outcome.ariaBusy = null;
      if (!card && stopped) fill(outcome, blank("Stopped", "No decision had arrived."));
      else if (error.code === "no_agents" && request.exclude_agents) {
        fill(outcome, blank("No agent is left", "Every candidate has been excluded."));
      } else if (error.code === "no_agents") {
        fill(outcome, noCandidates(await loadReach(), request.router));
      } else if (!card) fill(outcome, failure(error));
      // Each failed call has already said why.
      else if (!stopped && error.code !== "agents_failed") outcome.prepend(failure(error));
      if (!stopped) reveal(outcome.firstElementChild);
    } finally {
      current = undefined;
      showProgress(undefined);
    }
  }

  /** @param {string | undefined} text What the request is waiting for, until it ends. */
  function showProgress(text) {
    const stopHadFocus = document.activeElement === stop;
    fill(activity, text);
    progress.hidden = !text;
    form.setBusy(Boolean(text));
    if (!text && stopHadFocus) outcome.focus({ preventScroll: true });
  }

  /**
   * Routing needs none of this, so a key that may not read a part loses only the hints.
   * @returns {Promise<Reach>}
   */
  async function loadReach() {
    const [identity, targets, agents] = await Promise.all([
      loadIdentity(),
      listTargets().catch(() => null),
      listAgents().catch(() => null),
    ]);
    if (targets) form.setRouters(targets.routers);
    form.suggest(agents ?? []);
    return { identity, enabled: targets?.agents, agents };
  }

  async function refresh() {
    const reach = await loadReach();
    if (outcome.ariaBusy || outcome.querySelector("section")) return;
    fill(outcome, reach.enabled?.length === 0 ? noCandidates(reach) : invitation());
  }

  const top = heading("Try", "See where a request goes, and why.", reroute, copy);
  const element = el("div", {}, top, el("div.try", {}, form.element, progress, outcome), spoken);
  return { title: "Try", element, refresh };
}

/**
 * Scrolls a card to the top unless it starts in the upper half of the window, since an answer grows
 * downwards. On a phone, the outcome is below the form.
 * @param {HTMLElement} card
 */
function reveal(card) {
  const { top } = card.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) card.scrollIntoView({ block: "start" });
}
