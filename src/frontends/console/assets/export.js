// @ts-check
// Saves the router's export of labels or decisions as a file for `decision-router eval`.

import { call, listAgents, parseExactJson } from "./api.js";
import { field, select } from "./controls.js";
import { openDialog } from "./dialog.js";
import { el, fill } from "./dom.js";
import { count, shellWord } from "./format.js";
import { failure, notice } from "./notices.js";

/**
 * The reply of `GET /feedback/export` and `GET /decisions/export`.
 * @typedef {object} Export
 * @property {object[]} cases
 * @property {Record<string, number>} left_out
 * @property {Record<string, string | number | string[] | null>} settings
 */

/**
 * Downloads the cases of one router. If there are several, the user chooses one.
 * @param {"feedback" | "decisions"} list
 * @param {Record<string, string>} filter
 * @param {string[]} routers The default router is the empty string.
 * @param {HTMLElement} status Receives the report of what was exported and what was left out.
 */
export function exportCases(list, filter, routers, status) {
  /** @param {string} router */
  async function save(router) {
    if (status.ariaBusy) return;
    status.ariaBusy = "true";
    fill(status, notice("accent", "Exporting…"));
    try {
      const query = new URLSearchParams({ ...filter, router, limit: "1000" });
      /** @type {[Export, object[]]} */
      const [exported, agents] = await Promise.all([
        call("GET", `${list}/export?${query}`, { parse: parseExactJson }),
        listAgents({ parse: parseExactJson }),
      ]);
      const file = fileName();
      if (exported.cases.length > 0) download(file, exported.cases, agents);
      fill(status, report(exported, file));
    } catch (error) {
      fill(status, failure(/** @type {Error} */ (error)));
    } finally {
      status.ariaBusy = null;
    }
  }

  const names = [...new Set(routers)].sort();
  if (names.length <= 1) return void save(names[0] ?? "");
  const choice = select(Object.fromEntries(names.map((name) => [name, name || "Default router"])));
  choice.value = names[0];
  openDialog({
    title: "Export the cases of one router",
    content: field("Router", choice, "eval runs one router at a time."),
    action: "Export",
    submit: async () => void save(choice.value),
  });
}

/** @returns {string} A new name each time, so that the browser does not rename the file. */
function fileName() {
  return `cases-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}.json`;
}

/**
 * @param {Export["settings"]} settings
 * @param {string} file
 * @returns {string} It needs no config file, no key and no running router.
 */
function evalCommand(settings, file) {
  const flags = Object.entries(settings).flatMap(([name, value]) => {
    const flag = name === "agents" ? "candidates" : name.replaceAll("_", "-");
    const text = [value].flat().join(",");
    return text ? `--${flag}=${shellWord(text)}` : [];
  });
  return [`decision-router eval --agents ${file} --cases ${file}`, ...flags].join(" ");
}

/**
 * @param {Export} exported
 * @param {string} file
 * @returns {HTMLElement}
 */
function report({ cases, left_out, settings }, file) {
  const reasons = Object.entries(left_out).map(([why, n]) => `${n.toLocaleString("en")} ${why}`);
  const leftOut = reasons.length > 0 && el("p", {}, `Left out: ${reasons.join("; ")}.`);
  if (cases.length === 0) {
    return notice("warn", el("p", {}, "There are no cases to export."), leftOut);
  }
  const done = `Exported ${count(cases.length, "case")} and the agents.`;
  return notice(
    "accent",
    el("p", {}, `${done} In the folder of the download, run:`),
    el("code.command", {}, evalCommand(settings, file)),
    el("p", {}, "That scores the built-in model. To score yours, add --config and your file."),
    leftOut,
  );
}

/**
 * Each record is on a line of its own, so that the file is easy to review.
 * @param {string} file
 * @param {object[]} cases
 * @param {object[]} agents
 */
function download(file, cases, agents) {
  const lines = (/** @type {object[]} */ all) => all.map((it) => JSON.stringify(it)).join(",\n");
  const text = `{"cases": [\n${lines(cases)}\n],\n"agents": [\n${lines(agents)}\n]}\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = file;
  link.click();
  URL.revokeObjectURL(link.href);
}
