// The API reference, drawn from the router's own OpenAPI description.

import { call } from "../api.js";
import { el, fill } from "../dom.js";
import { badge, failure, heading } from "../notices.js";
import { examples, memberRow, members, prose, typeOf } from "./schema.js";

const METHOD_TONES = { get: "good", post: "accent", put: "warn", patch: "warn", delete: "bad" };

/**
 * @param {object} api
 * @returns {object[]} Its operations, each with its `method` and `path`.
 */
function operationsOf(api) {
  return Object.entries(api.paths).flatMap(([path, item]) =>
    Object.entries(item)
      .filter(([method]) => method in METHOD_TONES)
      .map(([method, operation]) => ({ ...operation, method, path })),
  );
}

/**
 * @param {{method: string, path: string}} operation
 * @returns {HTMLElement[]}
 */
function signature({ method, path }) {
  return [badge(method.toUpperCase(), METHOD_TONES[method]), el("code", {}, path)];
}

/**
 * @param {[string, object]} response Its status, and its description.
 * @returns {HTMLElement}
 */
function responseRow([status, { description, content = {} }]) {
  const bodies = Object.entries(content).map(([type, media]) => [
    el("p.type", {}, typeOf(media.schema), ` as ${type}`),
    examples(media),
  ]);
  const detail = el("dd", {}, prose(description), bodies);
  return el("div.member", {}, el("dt", {}, el("code", {}, status)), detail);
}

/**
 * @param {object} operation
 * @param {Record<string, object>} schemas
 * @returns {HTMLElement}
 */
function operationCard(operation, schemas) {
  const { operationId, summary, description, parameters, requestBody, responses } = operation;
  const media = requestBody?.content["application/json"];
  const body = media && (schemas[media.schema.$ref?.split("/").at(-1)] ?? media.schema);
  const replies = (failed) =>
    Object.entries(responses).filter(([status]) => status >= 400 === failed);
  const errors = replies(true);
  return el(
    "article.card",
    { id: operationId },
    el("header", {}, el("h3", {}, summary), el("div.badges", {}, signature(operation))),
    prose(description),
    parameters && [el("h4", {}, "Parameters"), el("dl", {}, parameters.map(memberRow))],
    media && [
      el("h4", {}, "Body"),
      members(body) || el("p.type", {}, typeOf(body)),
      examples("example" in media ? media : body),
    ],
    el("h4", {}, "Replies"),
    el("dl", {}, replies(false).map(responseRow)),
    errors.length > 0 &&
      el(
        "details",
        {},
        el("summary", {}, `Errors: ${errors.map(([status]) => status).join(", ")}`),
        el("dl", {}, errors.map(responseRow)),
      ),
  );
}

/**
 * @param {[string, object]} named
 * @returns {HTMLElement}
 */
function schemaCard([name, schema]) {
  return el(
    "article.card",
    { id: `schema-${name}` },
    el("header", {}, el("h3", {}, name)),
    prose(schema.description),
    !schema.properties && el("p.type", {}, typeOf(schema)),
    members(schema),
    examples(schema),
  );
}

/**
 * @param {object} api
 * @returns {HTMLElement[]}
 */
function reference(api) {
  const { schemas } = api.components;
  const operations = operationsOf(api);
  const tags = [...new Set(operations.map(({ tags }) => tags[0]))];
  const under = (tag) => operations.filter(({ tags }) => tags[0] === tag);
  const link = (operation) => el("a", { href: `#${operation.operationId}` }, signature(operation));
  const contents = el(
    "nav.contents",
    { "aria-label": "Contents" },
    tags.map((tag) => [el("p", {}, tag), under(tag).map(link)]),
    el("p", {}, el("a", { href: "#schemas" }, "Schemas")),
  );
  const pages = el(
    "div.pages",
    {},
    prose(`${api.info.description} If the router has keys, send \`Authorization: Bearer KEY\`.`),
    tags.map((tag) => [el("h2", {}, tag), under(tag).map((one) => operationCard(one, schemas))]),
    el("h2", { id: "schemas" }, "Schemas"),
    Object.entries(schemas).map(schemaCard),
  );
  const files = ["openapi.yaml", "openapi.json"].map((href) => el("a.button", { href }, href));
  const top = heading("API reference", `Version ${api.info.version}`, files);
  return [top, el("div.reference", {}, contents, pages)];
}

fill(document.querySelector("main"), await call("GET", "openapi.json").then(reference, failure));
// The browser looked for the address's target before it was drawn.
if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
