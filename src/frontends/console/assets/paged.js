// A list that draws only its first rows, so that thousands cost no more than a few.

import { button } from "./controls.js";
import { el, fill } from "./dom.js";

/**
 * @template Item
 * @param {string} label What the list is, to a screen reader.
 * @param {number} step How many rows are drawn at a time.
 * @param {(item: Item) => HTMLElement} draw Gives an `li`.
 * @returns {{element: HTMLElement, show: (items: Item[], keep?: boolean) => void}}
 *   With `keep`, `show` draws as many rows as there were.
 */
export function pagedList(label, step, draw) {
  const list = el("ul", { "aria-label": label });
  const [tally, more] = [el("span.hint"), button("Show more", extend)];
  const footer = el("div.more", { hidden: true }, tally, more);
  let items = [];

  /** Moves the focus to the first new row, since the button may be gone. */
  function extend() {
    const drawn = list.children.length;
    const rows = items.slice(drawn, drawn + step).map(draw);
    list.append(...rows);
    rows[0].tabIndex = -1;
    rows[0].focus();
    summarise();
  }

  /** Says how much is not drawn. */
  function summarise() {
    footer.hidden = list.children.length >= items.length;
    fill(tally, `${list.children.length} of ${items.length.toLocaleString("en")}`);
  }

  return {
    element: el("div.paged", {}, list, footer),
    show(next, keep = false) {
      items = next;
      fill(list, items.slice(0, Math.max(step, keep ? list.children.length : 0)).map(draw));
      summarise();
    },
  };
}
