// Small pieces that several pages share.

import { h, uniqueKey } from "../dom.js";
import { capitalised, numeral } from "../format.js";
import { total } from "../states.js";
import { currentQuery, go, here } from "../urls.js";
import { icon } from "./icons.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {import("../types.js").Tally} Tally */

const MAX_LINKS = 200;

/** @param {string} state @param {string} [text] @param {string} [symbol] */
export const badge = (state, text = capitalised(state), symbol = state) =>
  h("span", { class: "badge", "data-state": state }, icon(symbol), text);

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

/** Nothing if there are none. @param {Record<string, string>} pairs */
export const chips = (pairs) =>
  Object.keys(pairs).length > 0 &&
  h(
    "span",
    { class: "chips" },
    Object.entries(pairs).map(([name, value]) =>
      h("code", { class: "chip", title: `${name}=${value}` }, h("span", { class: "quiet" }, `${name}=`), value),
    ),
  );

/** @param {Record<string, number>} numbers */
export const metrics = (numbers) =>
  chips(Object.fromEntries(Object.entries(numbers).map(([name, number]) => [name, numeral(number)])));

/** A bar that each state has its share of. @param {Tally} tally @param {number} [whole] More than their sum leaves a rest. */
export const shares = (tally, whole = 0) =>
  h(
    "span",
    { class: "shares" },
    [...tally.toReversed(), /** @type {const} */ (["rest", whole - total(tally)])]
      .filter(([, number]) => number > 0)
      .map(([state, number]) => h("i", { "data-state": state, style: { "flex-grow": number } })),
  );

/** @param {Tally} tally @param {(state: string) => string} urlOf */
export const tallyLinks = (tally, urlOf) =>
  h(
    "span",
    { class: "tally" },
    tally.map(([state, number]) =>
      h("a", { href: urlOf(state), "data-state": state }, icon(state), `${numeral(number)} ${state}`),
    ),
  );

/**
 * Nothing if there are none.
 * @template T @param {T[]} items @param {(item: T) => {text: Child, href: string, state?: string}} describe
 */
export const stateLinks = (items, describe) =>
  items.length > 0 &&
  h(
    "div",
    { class: "links" },
    items
      .slice(0, MAX_LINKS)
      .map(describe)
      .map(({ text, href, state }) => h("a", { href }, state && stateMark(state), text)),
    items.length > MAX_LINKS && `and ${numeral(items.length - MAX_LINKS)} more`,
  );

/**
 * Links that each set the query's `state`.
 * @param {[state: string, number?: number][]} choices The empty state is all of them.
 * @param {string} [cursor] The query's key for the page, which starts over.
 */
export const stateSegments = (choices, cursor) =>
  h(
    "nav",
    { class: "segments", "aria-label": "State" },
    choices.map(([state, number]) =>
      h(
        "a",
        {
          href: here({ state, ...(cursor && { [cursor]: null }) }),
          "aria-current": state === (currentQuery().state ?? "") && "true",
        },
        capitalised(state || "all"),
        number !== undefined && h("span", { class: "quiet" }, ` ${numeral(number)}`),
      ),
    ),
  );

/** @param {Tally} tally @param {string} [cursor] */
export const stateFilter = (tally, cursor) => stateSegments([["", total(tally)], ...tally], cursor);

/** A card with a heading. @param {string} title @param {Child} content @param {Child} [aside] */
export const panel = (title, content, aside) =>
  h(
    "section",
    { class: "card panel", key: title, "aria-label": title },
    h("header", {}, h("h2", {}, title), aside),
    content,
  );

/** @param {string} href @param {string} text @param {Child} [rest] */
export const crumbs = (href, text, rest) =>
  h("nav", { class: "crumbs", "aria-label": "Breadcrumb" }, h("a", { href }, text), rest && [icon("right"), rest]);

/** Labelled values; those with no value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );

/**
 * Links that each set the query's `tab`.
 * @param {[value: string, label: Child][]} choices @param {string} chosen
 * @param {import("../urls.js").Query} [changes] What else they change in the query.
 */
export const tabs = (choices, chosen, changes) =>
  h(
    "nav",
    { class: "tabs", "aria-label": "Views", key: "tabs" },
    choices.map(([tab, label]) =>
      h("a", { href: here({ tab, ...changes }), "aria-current": tab === chosen && "page" }, label),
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
 * @param {string} name @param {string} label @param {string} [cursor] The query's key for the page, which starts over.
 * @returns {(attributes?: import("../dom.js").Attributes) => HTMLElement} Gives the field, up to date with the URL.
 */
export function queryField(name, label, cursor) {
  const key = uniqueKey();
  let timer = 0;
  /** Once typed in, an input no longer follows its `value` attribute. @type {HTMLInputElement | undefined} */
  let typedIn;

  /** @param {Event} event */
  function oninput(event) {
    const input = (typedIn = /** @type {HTMLInputElement} */ (event.target));
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = 0;
      const changes = { [name]: input.value.trim(), ...(cursor && { [cursor]: null }) };
      if (input.isConnected) go(here(changes), { replace: true });
    }, 200);
  }

  // A new element each time, since putting the page's own into a new parent would take its focus away.
  return (attributes) => {
    const value = currentQuery()[name] ?? "";
    if (typedIn && !timer && document.activeElement !== typedIn) typedIn.value = value;
    const naming = { name, placeholder: label, "aria-label": label };
    const input = h("input", { type: "search", autocomplete: "off", value, oninput, ...naming, ...attributes });
    return h("label", { class: "search", key }, icon("search"), input);
  };
}
