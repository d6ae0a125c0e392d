// Numbers, times and values as people read them.

/**
 * Rounds down, so that a probability just under a threshold never reads as equal to it.
 * @param {number} probability
 * @returns {string}
 */
export function percent(probability) {
  const whole = Math.floor(probability * 100 + 1e-9);
  return whole === 0 && probability > 0 ? "<1%" : `${whole}%`;
}

/**
 * Rounds down like {@link percent}, but to a tenth, which matters close to a target.
 * @param {number} share
 * @returns {string}
 */
export function precisePercent(share) {
  return `${Math.floor(share * 1000 + 1e-9) / 10}%`;
}

/**
 * @param {number} ms Since 1970.
 * @returns {string} The local time, with the date unless it is today.
 */
export function dateTime(ms) {
  const time = new Date(ms);
  const today = time.toDateString() === new Date().toDateString();
  return today ? time.toLocaleTimeString() : time.toLocaleString();
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(2)} s`;
  return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/**
 * @param {number} number
 * @param {string} noun One whose plural ends in `s`.
 * @returns {string}
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} code Such as `no_match` or `PARALLEL_SUBSCRIBE`.
 * @returns {string}
 */
export function words(code) {
  return code.toLowerCase().replaceAll("_", " ");
}

/** As many names as fit on a line or two. */
const NAMES_LISTED = 5;

/**
 * @param {string[]} all
 * @returns {string} Such as `a, b, and 12 more`.
 */
export function names(all) {
  const rest = all.length - NAMES_LISTED;
  const listed = rest > 1 ? [...all.slice(0, NAMES_LISTED), `${rest} more`] : all;
  return new Intl.ListFormat("en").format(listed);
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 * @returns {string} Text as it is, and anything else as JSON.
 */
export function asText(value, indent) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}

/**
 * @param {string} text
 * @returns {string} One word of a POSIX shell, in which nothing expands.
 */
export function shellWord(text) {
  return /^[\w.,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
