// The router's public API, and the key that goes with each call.

const KEY_ITEM = "decision-router.key";
/** The most that one page of `/agents` or `/decisions` may hold. */
export const LARGEST_PAGE = 1000;

/**
 * An agent, as `GET /agents` gives it; `/docs` describes these types in full.
 * @typedef {{name: string, url: string, description: string, examples: string[], tags: string[],
 *   protocol: string, enabled: boolean, source: string, revision: number, breaker: string,
 *   activation_threshold?: number, generated_examples?: string[],
 *   generation?: {state: string, error?: string, retry_ms?: ?number}}} Agent
 * @typedef {{mode: string, reason: string, fallback_cause?: string, model: ?string,
 *   cached: boolean, duration_ms: number, selected: string[], warnings?: string[],
 *   probabilities: Record<string, number>, thresholds?: Record<string, number>,
 *   none_probability?: number, min_probability?: number, fallback_agent?: string,
 *   activation_threshold?: number, max_agents?: number, own_thresholds?: string[],
 *   ignored?: string[], tool_execution_mode?: string}} Decision
 */

/** A refusal by the router, or a failure to reach it (status 0). */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, errors?: object[]}} problem */
  constructor({ status, detail, code, errors = [] }) {
    super(detail);
    Object.assign(this, { status, code, errors });
  }
}

/** The key lasts as long as the tab. Emits `refused` when the router wants another. */
export const session = new (class extends EventTarget {
  /** @type {?string} A page has one key for as long as it lives. */
  key = sessionStorage.getItem(KEY_ITEM);

  /** @returns {boolean} False once the tab has changed to another key. */
  get isCurrent() {
    return this.key === sessionStorage.getItem(KEY_ITEM);
  }

  /** @param {?string} key Everything that the old key has put in the tab is dropped. */
  changeKey(key) {
    sessionStorage.clear();
    if (key) sessionStorage.setItem(KEY_ITEM, key);
    this.restart();
  }

  /** The page is hidden first, because it stays on screen until the new one has arrived. */
  restart() {
    document.querySelectorAll("dialog").forEach((dialog) => dialog.remove());
    document.documentElement.hidden = true;
    stop();
    location.reload();
  }
})();

/**
 * Like `JSON.parse`, but a long id keeps its digits where the browser can do that.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  const rounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source }) =>
    rounded(value) ? JSON.rawJSON(source) : value,
  );
}

/**
 * Parses JSON that will be sent on, so that a number such as `1.0` is written back as it was.
 * @param {string} text
 * @returns {any}
 */
export function parseExactJson(text) {
  if (!JSON.rawJSON) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

/**
 * @param {string} text What the user typed as a request.
 * @returns {string | object} An object, if the text is one in JSON.
 */
export function inputOf(text) {
  try {
    return text.trimStart().startsWith("{") ? parseExactJson(text) : text;
  } catch {
    return text;
  }
}

/**
 * @typedef {{body?: unknown, revision?: number, key?: string, signal?: AbortSignal,
 *   background?: boolean, parse?: (text: string) => any}} Options
 * @param {string} method
 * @param {string} path Relative to the console.
 * @param {Options} [options] With `revision`, a write fails if the agent has changed since.
 *   With `background`, a 401 does not ask for a key.
 * @returns {Promise<Response>} Rejects with a {@link Problem} unless the status is 2xx.
 */
export async function send(method, path, options = {}) {
  const { body, revision, key = session.key, signal, background } = options;
  const headers = new Headers();
  if (key) headers.set("Authorization", `Bearer ${key}`);
  if (body !== undefined) headers.set("Content-Type", "application/json");
  if (revision !== undefined) headers.set("If-Match", `"${revision}"`);
  const request = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
  const response = await fetch(path, request).catch((error) => {
    const detail = "the router does not answer; check that it is running";
    throw signal?.aborted ? error : new Problem({ status: 0, detail });
  });
  if (response.ok) return response;
  if (response.status === 401 && !background) session.dispatchEvent(new Event("refused"));
  // A proxy's error page is no problem document.
  const problem = await response.json().catch(() => null);
  const { status } = response;
  throw new Problem({ detail: `the reply has the status ${status}`, ...problem, status });
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>} The reply's JSON, or null if it has none.
 */
export async function call(method, path, options) {
  const text = await (await send(method, path, options)).text();
  return text ? (options?.parse ?? parseJson)(text) : null;
}

/**
 * @param {string} name
 * @returns {string}
 */
export function agentPath(name) {
  return `agents/${encodeURIComponent(name)}`;
}

/**
 * @param {Options} [options]
 * @returns {Promise<Agent[]>} Every agent, from however many pages.
 */
export async function listAgents(options) {
  const agents = [];
  let cursor = "";
  do {
    const page = await call(
      "GET",
      `agents?${new URLSearchParams({ limit: LARGEST_PAGE, cursor })}`,
      options,
    );
    agents.push(...page.agents);
    cursor = page.next_cursor;
  } while (cursor);
  return agents;
}

/**
 * A key of any role may list these.
 * @returns {Promise<{routers: string[], agents: string[]}>} The names of the named routers, and of
 *   the enabled agents that the key reaches.
 */
export async function listTargets() {
  const { data } = await call("GET", "v1/models");
  const named = (prefix) =>
    data.flatMap(({ id }) => (id.startsWith(prefix) ? id.slice(prefix.length) : []));
  return { routers: named("router/"), agents: named("agent/") };
}
