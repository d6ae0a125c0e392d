// An agent's fields as the text of a form, and back.

import { parseExactJson } from "../api.js";

/**
 * @typedef {object} Field
 * @property {string} name In the API.
 * @property {string} label
 * @property {string} [hint]
 * @property {Record<string, string>} [options] Makes it a menu.
 * @property {Record<string, unknown>} [attributes] With `rows`, it is a text area.
 * @property {string[]} [protocols] The only ones to which it applies.
 * @property {boolean} [half] It shares a line with its neighbour.
 * @property {(value: any) => string} [write]
 * @property {(text: string, before: any) => unknown} [read] Throws if the text is not valid.
 */

/**
 * @param {string} text
 * @param {string} separator
 * @returns {string[]}
 */
function items(text, separator) {
  return text
    .split(separator)
    .map((item) => item.trim())
    .filter(Boolean);
}

/**
 * @param {string} text
 * @returns {string}
 */
function oneLine(text) {
  return text.trim().replace(/\s*[\r\n]\s*/g, " ");
}

/**
 * An example of several lines is shown on one, and keeps its breaks unless it is edited.
 * @param {string} text
 * @param {string[]} [before]
 * @returns {string[]}
 */
function readExamples(text, before = []) {
  const originals = new Map(before.map((example) => [oneLine(example), example]));
  return items(text, "\n").map((line) => originals.get(line) ?? line);
}

/**
 * A stored tag that contains a comma stays whole unless it is edited.
 * @param {string} text
 * @param {string[]} [before]
 * @returns {string[]}
 */
function readTags(text, before = []) {
  const whole = before.filter((tag) => tag.includes(",") && text.includes(tag));
  const rest = whole.reduce((left, tag) => left.replace(tag, ""), text);
  return [...whole, ...items(rest, ",")];
}

/**
 * @param {string} text
 * @returns {Record<string, string>}
 */
function readHeaders(text) {
  const pairs = items(text, "\n").map((line, index) => {
    const colon = line.indexOf(":");
    if (colon < 1) throw new Error(`must be written as Name: value, and line ${index + 1} is not`);
    return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
  });
  return Object.fromEntries(pairs);
}

/**
 * @param {string} text
 * @returns {unknown}
 */
function readJson(text) {
  try {
    return parseExactJson(text);
  } catch (error) {
    throw new Error(`must be JSON: ${error.message}`);
  }
}

const PROTOCOLS = { http: "HTTP", openai: "OpenAI-compatible", a2a: "A2A", adk: "ADK", mcp: "MCP" };
const METHODS = { "": "POST", GET: "GET", PUT: "PUT", PATCH: "PATCH", DELETE: "DELETE" };
const CODE = { class: "code", spellcheck: "false", autocapitalize: "off" };
const NUMBER = { half: true, write: JSON.stringify, read: Number };
const JSON_TEXT = { write: (value) => JSON.stringify(value, null, 2), read: readJson };
/** The empty pointer selects the whole reply, while an empty control means no pointer. */
const POINTER = {
  half: true,
  write: (pointer) => pointer || '""',
  read: (text) => (text === '""' ? "" : text),
};

/** @type {Field} */
export const NAME = {
  name: "name",
  label: "Name",
  half: true,
  attributes: { spellcheck: "false" },
};

/** @type {Field} */
export const ADDRESS = {
  name: "url",
  label: "URL",
  attributes: { ...CODE, required: true, inputmode: "url", placeholder: "http://127.0.0.1:9001/" },
};

/** @type {Field} */
export const HEADERS = {
  name: "headers",
  label: "Headers",
  hint: "Name: value, one a line. Leave <redacted> to keep a stored value, or replace it whole.",
  attributes: { ...CODE, rows: 2 },
  write: (headers) =>
    Object.entries(headers)
      .map((pair) => pair.join(": "))
      .join("\n"),
  read: readHeaders,
};

/** @type {Field} */
export const OAUTH2 = {
  ...JSON_TEXT,
  name: "oauth2",
  label: "OAuth 2.0 client",
  hint: "JSON. A stored client_secret reads <redacted>; leave that to keep it.",
  attributes: {
    ...CODE,
    rows: 3,
    placeholder: '{"token_url": "https://…", "client_id": "…", "client_secret": "…"}',
  },
};

/** @type {Field} */
export const TAGS = {
  name: "tags",
  label: "Tags",
  half: true,
  attributes: { placeholder: "Separated by commas" },
  write: (tags) => tags.join(", "),
  read: readTags,
};

/** @type {Field[]} */
export const BASIC = [
  NAME,
  { name: "protocol", label: "Protocol", half: true, options: PROTOCOLS },
  ADDRESS,
  { name: "model", label: "Model", protocols: ["openai"], attributes: CODE },
  { name: "app", label: "App", protocols: ["adk"], attributes: CODE },
  { name: "tool", label: "Tool", protocols: ["mcp"], attributes: CODE },
  {
    name: "description",
    label: "Description",
    hint: "What this agent handles. The decision model reads it.",
    attributes: { rows: 2, dir: "auto" },
  },
  {
    name: "examples",
    label: "Examples",
    hint: "Requests that it should get, one a line.",
    attributes: { rows: 5, dir: "auto" },
    write: (examples) => examples.map(oneLine).join("\n"),
    read: readExamples,
  },
];

/** @type {Field[]} */
export const ADVANCED = [
  TAGS,
  {
    ...NUMBER,
    name: "activation_threshold",
    label: "Own threshold",
    attributes: { type: "number", step: "any", placeholder: "The router's" },
  },
  { ...NUMBER, name: "timeout_ms", label: "Timeout (ms)", attributes: { type: "number" } },
  { ...NUMBER, name: "retries", label: "Retries", attributes: { type: "number" } },
  {
    name: "decline_phrase",
    label: "Decline phrase",
    half: true,
    hint: "An answer that starts with it is not shown, and another agent is tried.",
    attributes: { dir: "auto" },
  },
  {
    name: "hold",
    label: "Holds conversations",
    half: true,
    hint: "Once it has answered, it gets every later turn until it is done.",
    options: { "": "No", true: "Yes" },
    write: (hold) => (hold ? "true" : ""),
    read: Boolean,
  },
  HEADERS,
  OAUTH2,
  {
    name: "method",
    label: "Method",
    half: true,
    protocols: ["http"],
    options: METHODS,
    write: (method) => (method === "POST" ? "" : method),
  },
  {
    ...POINTER,
    name: "output_pointer",
    label: "Output pointer",
    protocols: ["http", "mcp"],
    attributes: { ...CODE, placeholder: "/answer" },
  },
  {
    ...POINTER,
    name: "state_pointer",
    label: "State pointer",
    half: false,
    hint: "A value in the reply that the agent gets back as {{state}} on its next turn.",
    protocols: ["http"],
    attributes: { ...CODE, placeholder: "/session_id" },
  },
  {
    ...JSON_TEXT,
    name: "body",
    label: "Body template",
    protocols: ["http", "mcp"],
    attributes: { ...CODE, rows: 3, placeholder: '{"question": "{{input}}"}' },
  },
  {
    name: "system_prompt",
    label: "System prompt",
    protocols: ["openai"],
    attributes: { rows: 3, dir: "auto" },
  },
  {
    ...JSON_TEXT,
    name: "extra_body",
    label: "Extra body",
    hint: "JSON. These fields are added to each request.",
    protocols: ["openai"],
    attributes: { ...CODE, rows: 3, placeholder: '{"temperature": 0.2}' },
  },
];
