// Try: route a request, and see why it went where it did.

import { Problem, listAgents } from "../api.js";
import { button } from "../controls.js";
import { el, fill } from "../dom.js";
import { names } from "../format.js";
import { blank, failure, heading } from "../notices.js";
import { decisionCard } from "./decision.js";
import { routeEvents } from "./events.js";
import { requestForm } from "./form.js";
import { Timeline } from "./timeline.js";

/** @returns {HTMLElement} */
function invitation() {
  const text = "Route a request to see each agent's probability, who is called, and what they say.";
  return blank("Nothing routed yet", text);
}

/** @returns {HTMLElement} */
function noAgents() {
  const text = "The router chooses among agents, and none is enabled. Add one, then come back.";
  return blank("No agents yet", text, el("a.button.primary", { href: "#agents" }, "Go to Agents"));
}

/** @returns {import("../main.js").View} */
export function tryView() {
  const form = requestForm(route);
  const outcome = el("div.outcome", {}, invitation());
  // A screen reader tells of changes to a region that was there before, not of a new card.
  const spoken = el("p.unseen", { role: "status" });
  let agents = [];
  /** @type {AbortController | undefined} */
  let current;

  /** @param {object} request */
  async function route(request) {
    current?.abort();
    const run = (current = new AbortController());
    let [decided, timeline] = [false, undefined];
    const stop = () => run.abort();
    // The last outcome stays, dimmed, so that a quick decision does not make the page jump.
    if (!outcome.querySelector("section")) {
      fill(outcome, blank("Deciding…", "Waiting for the decision model.", button("Stop", stop)));
    }
    outcome.ariaBusy = "true";
    try {
      for await (const { name, data } of routeEvents(request, run.signal)) {
        if (name === "decision") {
          const calls = !request.dry_run && data.selected.length > 0;
          // A second decision announces the fallback agent.
          timeline?.end({ status: "error" });
          if (calls) timeline = new Timeline(data, request, stop);
          fill(outcome, decisionCard(data, request, agents, form.setBar), timeline?.element);
          fill(spoken, `Selected: ${names(data.selected) || "no agent"}`);
          [decided, outcome.ariaBusy] = [true, null];
          reveal();
        } else if (name === "delta") timeline?.delta(data);
        else if (name === "result") timeline?.result(data);
        else if (name === "done") timeline?.end(data);
        else if (name === "error") throw new Problem(data);
      }
    } catch (error) {
      const stopped = run.signal.aborted;
      timeline?.end({ status: stopped ? "stopped" : "error" });
      if (run !== current) return;
      outcome.ariaBusy = null;
      if (!decided && stopped) fill(outcome, invitation());
      else if (!decided) fill(outcome, error.code === "no_agents" ? noAgents() : failure(error));
      // Each failed call has already said why.
      else if (!stopped && error.code !== "agents_failed") outcome.append(failure(error));
      if (!stopped) reveal();
    }
  }

  /** On a phone the outcome stands below the form, out of sight. */
  function reveal() {
    outcome.firstElementChild.scrollIntoView({ block: "nearest" });
  }

  /** Routing needs no list of agents, so a key that may not read it loses only the hints. */
  async function refresh() {
    const listed = await listAgents().catch(() => null);
    agents = listed ?? [];
    form.suggest(agents);
    if (outcome.ariaBusy || outcome.querySelector("section")) return;
    fill(outcome, listed && !agents.some((agent) => agent.enabled) ? noAgents() : invitation());
  }

  const top = heading("Try", "See where a request goes, and why.");
  const element = el("div", {}, top, el("div.try", {}, form.element, outcome), spoken);
  return { title: "Try", element, refresh };
}
