// Shows the JSON Schemas of the OpenAPI description.

import { el } from "../dom.js";
import { badge } from "../notices.js";

const RULES = {
  default: "default",
  minimum: "at least",
  exclusiveMinimum: "above",
  maximum: "at most",
  exclusiveMaximum: "below",
  minLength: "length at least",
  maxLength: "length at most",
  minItems: "items at least",
};

/**
 * The descriptions use two marks of Markdown: blank lines and backticks.
 * @param {string} [text]
 * @returns {HTMLElement[]}
 */
export function prose(text = "") {
  const spans = (paragraph) =>
    paragraph.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
  return text
    .split("\n\n")
    .filter(Boolean)
    .map((paragraph) => el("p", {}, spans(paragraph)));
}

/**
 * @param {import("../dom.js").Child[]} parts
 * @param {string} separator
 * @returns {import("../dom.js").Child[]}
 */
function joined(parts, separator) {
  return parts.map((part, index) => [index > 0 && separator, part]);
}

/**
 * @param {object} [schema]
 * @returns {import("../dom.js").Child} Its type in brief, with links to the schemas that it names.
 */
export function typeOf(schema = {}) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return el("a", { href: `#schema-${name}` }, name);
  }
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.oneOf) return joined(schema.oneOf.map(typeOf), " | ");
  if (schema.allOf) return joined(schema.allOf.map(typeOf), " & ");
  const named = (type) => {
    if (type === "array") return ["array of ", typeOf(schema.items)];
    const values = type === "object" && schema.additionalProperties;
    return values ? ["map of ", typeOf(values)] : type;
  };
  return joined([schema.type ?? "any"].flat().map(named), " | ");
}

/**
 * @param {{name: string, schema?: object, required?: boolean, description?: string, in?: string}} member
 *   A property, or a parameter.
 * @returns {HTMLElement}
 */
export function memberRow({ name, schema = {}, required, description, in: place }) {
  const rules = Object.entries(RULES)
    .filter(([key]) => key in schema)
    .map(([key, label]) => `${label} ${JSON.stringify(schema[key])}`);
  const text = description ?? schema.description ?? schema.oneOf?.[0].description;
  return el(
    "div.member",
    {},
    el(
      "dt",
      {},
      el("code", {}, name),
      place && badge(place),
      required && badge("required", "accent"),
    ),
    el(
      "dd",
      {},
      el("p.type", {}, typeOf(schema)),
      prose(text),
      rules.length > 0 && el("p.hint", {}, rules.join(", ")),
      members(schema),
    ),
  );
}

/**
 * @param {object} [schema]
 * @returns {import("../dom.js").Child} The properties that it spells out itself, if any.
 */
export function members(schema = {}) {
  const parts = schema.allOf ?? schema.oneOf ?? [schema.items ?? schema];
  const rows = parts.flatMap(({ properties = {}, required = [] }) =>
    Object.entries(properties).map(([name, schema]) =>
      memberRow({ name, schema, required: required.includes(name) }),
    ),
  );
  return rows.length > 0 && el("dl", {}, rows);
}

/**
 * @param {{example?: unknown, examples?: unknown[]}} holder A schema or a media type.
 * @returns {HTMLElement[]}
 */
export function examples({ example, examples: all = example === undefined ? [] : [example] }) {
  return all.map((one) => el("pre.example", {}, JSON.stringify(one, null, 2)));
}
