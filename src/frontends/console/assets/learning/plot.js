// @ts-check
// Plots the local share and the agreement over time, and offers the same points as a table.

import { el } from "../dom.js";
import { dateTime, precisePercent } from "../format.js";

/** @typedef {{time_ms: number, local_share: number, agreement: number | null}} Point */

/** @type {{key: "local_share" | "agreement", name: string}[]} */
const SERIES = [
  { key: "local_share", name: "Local share" },
  { key: "agreement", name: "Agreement" },
];
const GRID_LINES = [0, 25, 50, 75, 100];
/** Short enough for both ends of the time axis to fit on a phone. */
const AXIS_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/**
 * @param {Point[]} points The oldest first; at least one.
 * @param {number | null} target The target agreement.
 * @returns {HTMLElement}
 */
export function plot(points, target) {
  const [first, last] = [points[0], points[points.length - 1]];
  const span = last.time_ms - first.time_ms;
  // Positions are percentages, so that the plot follows the page's width and its text is not scaled.
  const x = (/** @type {Point} */ point) =>
    span > 0 ? ((point.time_ms - first.time_ms) / span) * 100 : 100;
  const y = (/** @type {number} */ share) => 100 - share * 100;

  const grid = GRID_LINES.flatMap((value) => [
    horizontalLine("grid", 100 - value),
    svg("text", { x: -8, y: `${100 - value}%`, dy: 4, "text-anchor": "end" }, `${value}%`),
  ]);
  const times = [
    span > 0 && svg("text", { x: 0, y: "100%", dy: 20 }, AXIS_TIME.format(first.time_ms)),
    svg(
      "text",
      { x: "100%", y: "100%", dy: 20, "text-anchor": "end" },
      AXIS_TIME.format(last.time_ms),
    ),
  ];
  const lines = SERIES.map(({ key }) => {
    const steps = points.map((point, index) => {
      const value = point[key];
      if (value === null) return "";
      const position = `${x(point).toFixed(2)} ${y(value).toFixed(2)}`;
      // A missing value leaves a gap. The segment of no length makes an isolated point visible.
      return points[index - 1]?.[key] == null ? `M${position}h0` : `L${position}`;
    });
    return svg("path", { class: key, d: steps.join("") });
  });
  const latestValues = SERIES.map(({ key }) => {
    const value = last[key];
    return value !== null && svg("circle", { class: key, cx: "100%", cy: `${y(value)}%`, r: 4 });
  });

  return el(
    "div.plot",
    {},
    legend(target),
    svg(
      "svg",
      { role: "img", "aria-label": describe(points) },
      ...grid,
      ...times,
      target !== null && horizontalLine("target", y(target)),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...lines),
      ...latestValues,
    ),
    table(points),
  );
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string | false)} children
 * @returns {SVGElement}
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== false));
  return element;
}

/**
 * @param {string} className
 * @param {number} y A percentage of the height, from the top.
 * @returns {SVGElement}
 */
function horizontalLine(className, y) {
  return svg("line", { class: className, x1: 0, x2: "100%", y1: `${y}%`, y2: `${y}%` });
}

/**
 * @param {number | null} target
 * @returns {HTMLElement}
 */
function legend(target) {
  return el(
    "div.legend",
    {},
    SERIES.map(({ key, name }) => el(`span.${key}`, {}, name)),
    target !== null && el("span.target", {}, `Target agreement ${precisePercent(target)}`),
  );
}

/**
 * @param {Point[]} points
 * @returns {string} The plot's text alternative.
 */
function describe(points) {
  const trends = SERIES.map(({ key, name }) => {
    const values = points.flatMap((point) => point[key] ?? []).map(precisePercent);
    if (values.length === 0) return `${name} has not been measured.`;
    return `${name} went from ${values[0]} to ${values.at(-1)}.`;
  });
  return `Plot since ${dateTime(points[0].time_ms)}. ${trends.join(" ")}`;
}

/**
 * @param {Point[]} points
 * @returns {HTMLElement}
 */
function table(points) {
  const titles = ["Time", ...SERIES.map(({ name }) => name)];
  const head = titles.map((title) => el("th", { scope: "col" }, title));
  const rows = points.toReversed().map((point) => {
    const cells = SERIES.map(({ key }) => {
      const value = point[key];
      return el("td", {}, value === null ? "not measured" : precisePercent(value));
    });
    return el("tr", {}, el("th", { scope: "row" }, dateTime(point.time_ms)), cells);
  });
  const content = el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows));
  return el("details", {}, el("summary", {}, "Show as a table"), el("div", {}, content));
}
