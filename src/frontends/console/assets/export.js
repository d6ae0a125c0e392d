// @ts-check
// Saves labels and decisions as a file of cases for `decision-router eval`.

import { listAgents } from "./api.js";
import { field, select } from "./controls.js";
import { openDialog } from "./dialog.js";
import { el, fill } from "./dom.js";
import { count } from "./format.js";
import { labelKey } from "./labels.js";
import { failure, notice } from "./notices.js";

/** @typedef {{input: unknown, expected: string[], history?: unknown[], agents?: string[]}} Case */

/**
 * A case, or the reason why a row gives none. The reason is shown after a count of such rows.
 * @typedef {{router?: string} & ((Case & {orphaned?: boolean}) | {omitted: string})} ExportRow
 */

/**
 * @typedef {object} CaseFile
 * @property {Map<string, Case>} cases By the `labelKey` of their input.
 * @property {Map<string, number>} omitted The number of rows that were left out, by reason.
 */

const DELETED_AGENT = "naming a deleted agent";

/**
 * Downloads the cases of one router. If several routers have cases, the user chooses one.
 * @param {() => Promise<ExportRow[]>} loadRows Of rows with equal inputs, the first is exported.
 * @param {HTMLElement} status Receives the report of what was exported and what was left out.
 * @param {string} [note] A sentence to add to the report.
 */
export async function exportCases(loadRows, status, note) {
  if (status.ariaBusy) return;
  status.ariaBusy = "true";
  fill(status, notice("accent", "Exporting…"));
  try {
    const [rows, agents] = await Promise.all([loadRows(), listAgents()]);
    const files = filesByRouter(rows, new Set(agents.map(({ name }) => name.toLowerCase())));
    const routers = [...files].filter(([, file]) => file.cases.size > 0);

    /** @param {string} router */
    const save = (router) => {
      const file = files.get(router) ?? emptyFile();
      const others = rows.filter((row) => (row.router ?? "") !== router).length;
      if (others > 0) file.omitted.set("from another router", others);
      if (file.cases.size > 0) download([...file.cases.values()], router);
      fill(status, report(file, router, note));
    };

    fill(status);
    if (routers.length > 1) askForRouter(routers, save);
    else save(routers[0]?.[0] ?? rows[0]?.router ?? "");
  } catch (error) {
    fill(status, failure(/** @type {Error} */ (error)));
  } finally {
    status.ariaBusy = null;
  }
}

/** @returns {CaseFile} */
function emptyFile() {
  return { cases: new Map(), omitted: new Map() };
}

/**
 * @param {ExportRow[]} rows
 * @param {Set<string>} agentNames In lower case, because the router ignores the case of names.
 * @returns {Map<string, CaseFile>} The default router's key is the empty string.
 */
function filesByRouter(rows, agentNames) {
  /** @type {Map<string, CaseFile>} */
  const files = new Map();
  for (const row of rows) {
    const router = row.router ?? "";
    const file = files.get(router) ?? emptyFile();
    files.set(router, file);
    const result = toCase(row, (name) => agentNames.has(name.toLowerCase()));
    if (typeof result === "string" || file.cases.has(labelKey(result))) {
      const reason = typeof result === "string" ? result : "repeated";
      file.omitted.set(reason, (file.omitted.get(reason) ?? 0) + 1);
    } else {
      file.cases.set(labelKey(result), result);
    }
  }
  return files;
}

/**
 * @param {ExportRow} row
 * @param {(name: string) => boolean} exists
 * @returns {Case | string} The case, or the reason why the row is left out.
 */
function toCase(row, exists) {
  if ("omitted" in row) return row.omitted;
  const { input, expected, history } = row;
  const agents = row.agents?.filter(exists);
  if (row.orphaned || !expected.every(exists) || agents?.length === 0) return DELETED_AGENT;
  return { input, expected, history, agents };
}

/**
 * @param {[string, CaseFile][]} routers
 * @param {(router: string) => void} save
 */
function askForRouter(routers, save) {
  const options = routers
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([name, { cases }]) => [
      name,
      `${name || "Default router"}: ${count(cases.size, "case")}`,
    ]);
  const choice = select(Object.fromEntries(options));
  const hint = "These cases come from several routers, and eval runs one router at a time.";
  openDialog({
    title: "Export the cases of one router",
    content: field("Router", choice, hint),
    action: "Export",
    submit: async () => save(choice.value),
  });
}

/**
 * @param {CaseFile} file
 * @param {string} router
 * @param {string} [note]
 * @returns {HTMLElement}
 */
function report({ cases, omitted }, router, note) {
  const reasons = [...omitted].map(([reason, rows]) => `${rows.toLocaleString("en")} ${reason}`);
  const command = `decision-router eval --cases ${fileName(router)}`;
  const usage = el("code", {}, router ? `${command} --router ${router}` : command);
  return notice(
    cases.size > 0 ? "accent" : "warn",
    cases.size > 0
      ? el("p", {}, `Exported ${count(cases.size, "case")} for `, usage, ".")
      : el("p", {}, "There are no cases to export."),
    reasons.length > 0 && el("p", {}, `Left out: ${reasons.join(", ")}.`),
    note && el("p", {}, note),
  );
}

/**
 * @param {string} router
 * @returns {string}
 */
function fileName(router) {
  return router ? `cases-${router}.jsonl` : "cases.jsonl";
}

/**
 * @param {Case[]} cases
 * @param {string} router
 */
function download(cases, router) {
  const lines = cases.map((one) => `${JSON.stringify(one)}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = fileName(router);
  link.click();
  URL.revokeObjectURL(link.href);
}
