// A list that the server gives whole, so that it is searched and paged here.

import { h } from "../dom.js";
import { currentQuery } from "../urls.js";
import { empty } from "./notices.js";
import { pager, table } from "./widgets.js";

const PAGE = 100;

/**
 * The query's `search` and `from` choose the rows.
 * @template T
 * @param {T[]} items
 * @param {{columns: [string, string?][], row: (item: T) => HTMLElement, text: (item: T) => string}} list
 */
export function searchedTable(items, { columns, row, text }) {
  const { search = "", from } = currentQuery();
  const found = items.filter((item) => text(item).toLowerCase().includes(search.toLowerCase()));
  const first = Number(from) || 0;
  return [
    h(
      "div",
      { class: "card" },
      found.length
        ? table(columns, found.slice(first, first + PAGE).map(row))
        : empty("search", "Nothing matches", "Try another search or filter."),
    ),
    pager("from", found.length > first + PAGE && first + PAGE),
  ];
}
