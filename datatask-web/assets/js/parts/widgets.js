// Small pieces that several pages share.

import { h, uniqueKey } from "../dom.js";
import { capitalised } from "../format.js";
import { currentQuery, go, here } from "../urls.js";
import { icon } from "./icons.js";

/** @typedef {import("../dom.js").Child} Child */

/** @param {string} state @param {string} [text] */
export const badge = (state, text = capitalised(state)) =>
  h("span", { class: "badge", "data-state": state }, icon(state), text);

/** A state's icon, with its word for screen readers. @param {string} state */
export const stateMark = (state) =>
  h(
    "span",
    { class: "mark", "data-state": state, role: "img", "aria-label": state, title: capitalised(state) },
    icon(state),
  );

/** @param {string} symbol @param {string} label @param {() => void} onclick */
export const iconButton = (symbol, label, onclick) =>
  h("button", { class: "button square", type: "button", title: label, "aria-label": label, onclick }, icon(symbol));

/** @param {Record<string, string>} pairs */
export const chips = (pairs) =>
  h(
    "span",
    { class: "chips" },
    Object.entries(pairs).map(([name, value]) =>
      h("code", { class: "chip", title: `${name}=${value}` }, h("span", { class: "quiet" }, `${name}=`), value),
    ),
  );

/** Labelled values; those with no value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );

/** Links that each set the query's `name`. @param {string} name @param {[value: string, label: Child][]} choices @param {string} chosen */
export const tabs = (name, choices, chosen) =>
  h(
    "nav",
    { class: "tabs", "aria-label": "Views", key: "tabs" },
    choices.map(([value, label]) =>
      h("a", { href: here({ [name]: value }), "aria-current": value === chosen && "page" }, label),
    ),
  );

/** @param {[label: string, className?: string][]} columns @param {Child} rows */
export const table = (columns, rows) =>
  h(
    "table",
    { class: "list" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map(([label, kind]) => h("th", { scope: "col", class: kind }, label)),
      ),
    ),
    h("tbody", {}, rows),
  );

/**
 * Links to the first and the next page.
 * @param {string} name The query's key for where a page starts. @param {string | number | false} next
 */
export const pager = (name, next) =>
  (next !== false || currentQuery()[name]) &&
  h(
    "nav",
    { class: "pager", "aria-label": "Pages", key: "pager" },
    currentQuery()[name] && h("a", { class: "button", key: "first", href: here({ [name]: null }) }, "First page"),
    next !== false &&
      h("a", { class: "button", key: "next", href: here({ [name]: next }) }, "Next page", icon("right")),
  );

/**
 * A text field that edits the query's `name` as one types.
 * @param {string} name @param {string} label @param {string} cursor The query's key for the page, which starts over.
 * @returns {() => HTMLElement} Gives the field, up to date with the URL.
 */
export function queryField(name, label, cursor) {
  let timer = 0;
  const input = h("input", { type: "search", name, placeholder: label, "aria-label": label, autocomplete: "off" });
  input.oninput = () => {
    clearTimeout(timer);
    const apply = () =>
      input.isConnected && go(here({ [name]: input.value.trim(), [cursor]: null }), { replace: true });
    timer = setTimeout(() => {
      timer = 0;
      apply();
    }, 200);
  };
  const field = h("label", { class: "search", key: uniqueKey() }, icon("search"), input);
  return () => {
    if (!timer && document.activeElement !== input) input.value = currentQuery()[name] ?? "";
    return field;
  };
}
