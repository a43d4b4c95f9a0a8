// An attempt's parts in a list, failures first.

import { h } from "../dom.js";
import { numeral } from "../format.js";
import { queryField, stateFilter, stateMark } from "../ui/widgets.js";
import { currentQuery, go, redraw } from "../urls.js";
import { partDuration, partName } from "./model.js";

/** @typedef {import("../types.js").Part} Part */

const ROWS_AT_ONCE = 100;

/** @returns {(parts: import("./model.js").Parts, chosen: Part, urlOf: (id: string) => string) => HTMLElement} */
export function partList() {
  const searchField = queryField("search", "Search the parts");
  let limit = ROWS_AT_ONCE;

  function showMore() {
    limit += ROWS_AT_ONCE;
    redraw();
  }

  return (parts, chosen, urlOf) => {
    const { state, search = "" } = currentQuery();
    const text = search.toLowerCase();
    const found = parts.urgentFirst.filter(
      (part) => (!state || part.state === state) && part.id.toLowerCase().includes(text),
    );
    /** @param {Part} part */
    const row = (part) =>
      h(
        "li",
        { key: part.id },
        h(
          "a",
          { href: urlOf(part.id), title: part.id, "aria-current": part === chosen && "true", tabindex: -1 },
          stateMark(part.state),
          h("span", {}, partName(part)),
          h(
            "small",
            { class: "quiet" },
            [part.kind, part.kept ? "kept" : partDuration(part)].filter(Boolean).join(" · "),
          ),
        ),
      );
    return h(
      "section",
      { class: "card part-list", key: "list", "aria-label": "Parts" },
      h("header", {}, searchField(), stateFilter(parts.tally)),
      h(
        "div",
        { class: "rows", key: "rows" },
        linkList(found.slice(0, limit).map(row)),
        !found.length && h("p", { class: "quiet" }, "No part matches."),
        found.length > limit &&
          h("button", { class: "button", onclick: showMore }, `Show more of the ${numeral(found.length)}`),
      ),
    );
  };
}

/** It is one stop for the Tab key, and the arrow keys move within it. @param {HTMLElement[]} rows */
function linkList(rows) {
  const list = h("ul", { onkeydown: followArrow }, rows);
  (list.querySelector("[aria-current]") ?? list.querySelector("a"))?.setAttribute("tabindex", "0");
  return list;
}

/** @param {KeyboardEvent} event */
function followArrow(event) {
  const row = /** @type {HTMLElement} */ (event.target).closest("li");
  const link = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling }[event.key]?.querySelector(
    "a",
  );
  if (!link) return;
  event.preventDefault();
  link.focus();
  go(link.href, { replace: true });
}
