// @ts-check
// The Learning view: how much the local model answers, how well it agrees with the next model, and
// the labels that it learns from.

import { call } from "../api.js";
import { button, select } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el, fill } from "../dom.js";
import { count, precisePercent } from "../format.js";
import { loadIdentity } from "../identity.js";
import { unavailable } from "../key.js";
import { blank, heading, notice, toast } from "../notices.js";
import { labelList } from "./labels.js";
import { plot } from "./plot.js";

/**
 * @typedef {object} RouterStatus
 * @property {string | null} router Null is the default router.
 * @property {string[]} [key_tags] Present if it is about the keys that are limited to these tags.
 * @property {{feedback: number, model: number}} labels
 * @property {number | null} local_share
 * @property {number | null} agreement
 * @property {number} sample_size
 * @property {number | null} threshold Null while the next model is asked every time.
 * @property {import("./plot.js").Point[]} history
 */

/**
 * The reply of `GET /learning`.
 * @typedef {object} Status
 * @property {boolean} enabled
 * @property {string | null} model
 * @property {number | null} target_agreement
 * @property {RouterStatus[]} routers
 */

/**
 * @typedef {object} Overview
 * @property {string[]} namedRouters
 * @property {Status} [status] Absent until it has been loaded.
 * @property {boolean} [mayForget] False for a key with tags.
 */

/** The value of the option that lists every label. No router can have this name. */
const ALL_ROUTERS = "*";

/** @returns {Promise<Overview>} */
async function fetchOverview() {
  const identity = await loadIdentity();
  /** @type {Status} */
  const status = await call("GET", "learning");
  const namedRouters = [...new Set(status.routers.flatMap(({ router }) => router ?? []))];
  return { status, namedRouters, mayForget: !identity?.tags };
}

/** @returns {import("../main.js").View} */
export function learningView() {
  /** @type {Overview} */
  let overview = { namedRouters: [] };
  let latestRequest = 0;
  const routerChoice = select({}, { "aria-label": "Router", hidden: true, onchange: changeRouter });
  const forgetButton = button("Forget learned labels…", () => confirmForget(refresh), {
    class: "destructive",
    hidden: true,
  });
  const summary = el("div.learning");
  const labels = labelList(loadStatus);
  const content = el("div.learning", {}, summary, labels.element);
  const body = el("div");

  /** @returns {Promise<boolean>} Whether the status was loaded and is shown. */
  async function loadStatus() {
    const request = ++latestRequest;
    /** @type {Overview | import("../api.js").Problem} */
    const reply = await fetchOverview().catch((problem) => problem);
    if (request !== latestRequest) return false;
    if (reply instanceof Error) {
      routerChoice.hidden = forgetButton.hidden = true;
      fill(body, unavailable(reply));
      return false;
    }
    overview = reply;
    const { status, namedRouters, mayForget } = reply;
    const choices = [
      ["", "Default router"],
      ...namedRouters.map((name) => [name, name]),
      [ALL_ROUTERS, "All routers"],
    ];
    const options = choices.map(([value, label]) =>
      el("option", { value, selected: value === routerChoice.value }, label),
    );
    fill(routerChoice, options).hidden = namedRouters.length === 0;
    if (routerChoice.hidden) routerChoice.value = "";
    const hasLearned = status?.enabled || status?.routers.some((it) => it.labels.model > 0);
    forgetButton.hidden = !hasLearned || !mayForget;
    showSummary();
    if (body.firstChild !== content) fill(body, content);
    return true;
  }

  function showSummary() {
    const { status } = overview;
    if (!status) return;
    const teams = status.routers.filter((it) => (it.router ?? "") === routerChoice.value);
    const cards = teams.map((team) => progress(status, team));
    if (!status.enabled) fill(summary, learningIsOff());
    else if (cards.length > 0) fill(summary, cards);
    else fill(summary, notice("accent", "Choose a router to see its figures."));
  }

  /** Only the unfiltered list has the labels of a router that was removed from the config. */
  function showLabels() {
    const router = routerChoice.hidden ? ALL_ROUTERS : routerChoice.value;
    const filter = router ? { router } : { default_router: "true" };
    return labels.show(router === ALL_ROUTERS ? {} : filter, overview.namedRouters);
  }

  function changeRouter() {
    showSummary();
    showLabels();
  }

  async function refresh() {
    if (await loadStatus()) await showLabels();
  }

  const text = "What the router has learned from your feedback and from the next model.";
  const top = heading("Learning", text, routerChoice, button("Refresh", refresh), forgetButton);
  return { title: "Learning", element: el("div", {}, top, body), refresh };
}

/** @returns {HTMLElement} */
function learningIsOff() {
  return blank("Learning is off", [
    "Start the router with ",
    el("code", {}, "--llm"),
    ", or set ",
    el("code", {}, "target_agreement"),
    " or ",
    el("code", {}, "learn = true"),
    " on a local model that is followed by a remote one. The local model then answers alone ",
    "where the two agree. Feedback works without it.",
  ]);
}

/**
 * @param {Status} status
 * @param {RouterStatus} router
 * @returns {HTMLElement}
 */
function progress({ model, target_agreement: target }, router) {
  const { local_share, agreement, sample_size, threshold, labels, history } = router;
  const format = (/** @type {number | null} */ share) =>
    share === null ? "None yet" : precisePercent(share);
  const compared = `with the next model, over ${count(sample_size, "answer")}`;
  const figures = [
    figure("Local share", format(local_share), "of recent decisions were answered locally"),
    figure("Agreement", format(agreement), compared),
    figure(
      "Threshold",
      format(threshold),
      threshold === null
        ? "the next model is still asked every time"
        : "the confidence needed to answer locally",
    ),
    figure(
      "Labels",
      (labels.model + labels.feedback).toLocaleString("en"),
      `${labels.model.toLocaleString("en")} learned, ${labels.feedback.toLocaleString("en")} feedback`,
    ),
  ];
  const title = router.key_tags ? `Progress for ${router.key_tags.join(", ")}` : "Progress";
  const noHistory = "The plot starts after about 50 decisions. Dry runs do not count.";
  return el(
    "section.card.progress",
    { "aria-label": title },
    el("header", {}, el("h2", {}, title), el("span.hint", {}, model)),
    el("dl", {}, figures),
    history.length > 0 ? plot(history, target) : el("p.hint", {}, noHistory),
  );
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} explanation
 * @returns {HTMLElement}
 */
function figure(name, value, explanation) {
  return el(
    "div",
    {},
    el("dt", {}, name),
    el("dd.value", {}, value),
    el("dd.hint", {}, explanation),
  );
}

/** @param {() => unknown} onForgotten */
function confirmForget(onForgotten) {
  const text =
    "This deletes the learned labels of every router, and cannot be undone. Feedback is kept. " +
    "Agreement is measured afresh, so the next model is asked every time at first.";
  openDialog({
    title: "Forget all learned labels?",
    content: el("p", {}, text),
    action: "Forget",
    destructive: true,
    async submit() {
      await call("DELETE", "feedback?source=model");
      toast("Learned labels deleted.");
      onForgotten();
    },
  });
}
