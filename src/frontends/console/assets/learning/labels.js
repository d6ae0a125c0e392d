// @ts-check
// The list of labels in the Learning view: filter, page through, delete and export them.

import { Problem, call } from "../api.js";
import { button, select } from "../controls.js";
import { el, fill, newId } from "../dom.js";
import { exportCases } from "../export.js";
import { asText, count, dateTime, names } from "../format.js";
import { fetchLabelPage } from "../labels.js";
import { badge, failure, toast } from "../notices.js";

/** @typedef {import("../labels.js").Label} Label */
/** @typedef {import("../labels.js").LabelFilter} LabelFilter */

const PAGE_SIZE = 50;
const SOURCES = { "": "All labels", feedback: "Feedback", model: "Learned" };

/**
 * @param {() => unknown} onDelete Called after a label has been deleted.
 * @returns {{element: HTMLElement,
 *   show: (routerFilter: LabelFilter, namedRouters: string[]) => Promise<void>}}
 */
export function labelList(onDelete) {
  /** @type {LabelFilter} */
  let routerFilter = {};
  /** @type {string[]} */
  let namedRouters = [];
  /** @type {string | undefined} */
  let cursor;
  /** @type {Label[]} */
  let loaded = [];
  let latestRequest = 0;
  const source = select(SOURCES, { "aria-label": "Source", onchange: () => loadPage() });
  const exportStatus = el("div.remark", { role: "status" });
  const exportButton = button("Export as cases", () =>
    exportCases("feedback", { source: source.value }, listedRouters(), exportStatus),
  );
  const list = el("ul", { "aria-label": "Labels" });
  const empty = el("p.nothing", { hidden: true });
  const errors = el("div.remark");
  const more = el("div.more", { hidden: true }, button("Show more", showMore));
  const title = el("h2", { tabindex: -1 }, "Labels");
  const toolbar = el("div.toolbar", {}, title, source, exportButton);

  /** @returns {LabelFilter} */
  function filter() {
    return source.value ? { ...routerFilter, source: source.value } : routerFilter;
  }

  /** @returns {string[]} The routers that may have labels which pass the filter. */
  function listedRouters() {
    const isUnfiltered = Object.keys(routerFilter).length === 0;
    const unseen = cursor && isUnfiltered ? ["", ...namedRouters] : [];
    return [...loaded.map(({ router }) => router ?? ""), ...unseen];
  }

  /**
   * @param {string} [after] With a cursor the page is appended; without one it replaces the list.
   * @returns {Promise<HTMLElement[]>} The new rows.
   */
  async function loadPage(after) {
    const request = ++latestRequest;
    if (!after) {
      // The old cursor belongs to the previous filter.
      cursor = undefined;
      fill(exportStatus);
    }
    const page = await fetchLabelPage(filter(), PAGE_SIZE, after).catch(
      (/** @type {Error} */ error) => error,
    );
    if (request !== latestRequest) return [];
    const failed = page instanceof Error;
    const rows = failed ? [] : page.labels.map(row);
    if (!failed) [cursor, loaded] = [page.next_cursor, [...(after ? loaded : []), ...page.labels]];
    if (after) list.append(...rows);
    else fill(list, rows);
    fill(errors, failed && failure(page));
    updateControls();
    return rows;
  }

  function updateControls() {
    const isEmpty = list.children.length === 0 && !cursor;
    more.hidden = !cursor;
    exportButton.disabled = isEmpty;
    empty.hidden = !isEmpty || errors.hasChildNodes();
    const link = el("a", { href: "#decisions" }, "Decisions");
    if (source.value === "model") fill(empty, "No labels have been learned.");
    else fill(empty, "No labels yet. To add one, correct a decision in ", link, ".");
  }

  /** Moves the focus to the first new row, because the button may disappear. */
  async function showMore() {
    if (!cursor) return;
    const [first] = await loadPage(cursor);
    first?.querySelector("button")?.focus();
  }

  /**
   * @param {Label} label
   * @returns {HTMLElement}
   */
  function row(label) {
    const text = asText(label.input);
    const input = el("p.clamped", { id: newId(), dir: "auto", title: text }, text);
    const attributes = { class: "small destructive", "aria-describedby": input.id };
    const element = el(
      "li.label",
      {},
      el("div", {}, input, el("p.hint", {}, details(label))),
      el("div.badges", {}, badges(label, namedRouters)),
      button("Delete", () => remove(label, element), attributes),
    );
    return element;
  }

  /**
   * @param {Label} label
   * @param {HTMLElement} element
   */
  async function remove(label, element) {
    try {
      await call("DELETE", `feedback/${encodeURIComponent(label.id)}`);
    } catch (error) {
      const alreadyDeleted = error instanceof Problem && "status" in error && error.status === 404;
      if (!alreadyDeleted) return toast(/** @type {Error} */ (error).message);
    }
    const neighbour = element.nextElementSibling ?? element.previousElementSibling;
    element.remove();
    (neighbour?.querySelector("button") ?? title).focus();
    toast("Label deleted.");
    updateControls();
    onDelete();
  }

  return {
    element: el(
      "div",
      {},
      exportStatus,
      el("div.card.rows", {}, toolbar, list, empty, more),
      errors,
    ),
    async show(nextFilter, nextRouters) {
      routerFilter = nextFilter;
      namedRouters = nextRouters;
      await loadPage();
    },
  };
}

/**
 * @param {Label} label
 * @returns {string}
 */
function details({ time_ms, source, router, key_tags, history, agents }) {
  const parts = [
    dateTime(time_ms),
    source === "model" ? "learned" : "feedback",
    router && `router ${router}`,
    key_tags && `for keys with the tags ${key_tags.join(", ")}`,
    history && `after ${count(history.length, "turn")}`,
    agents && `among ${names(agents)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Label} label
 * @param {string[]} namedRouters
 * @returns {import("../dom.js").Child[]}
 */
function badges({ expected, source, teach, orphaned, router }, namedRouters) {
  const tone = source === "model" ? "accent" : "good";
  return [
    expected.length > 0 ? expected.map((name) => badge(name, tone)) : badge("no agent", "warn"),
    !teach && badge("test case only"),
    orphaned && badge("agent deleted", "bad"),
    router && !namedRouters.includes(router) && badge("router removed", "bad"),
  ];
}
