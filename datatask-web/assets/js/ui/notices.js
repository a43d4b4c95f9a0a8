// What a page says in place of, or above, its content.

import { h, patch } from "../dom.js";
import { icon } from "./icons.js";

/** @typedef {import("../dom.js").Child} Child */

/** @param {string} symbol @param {string} title @param {Child} text @param {Child} [action] */
export const empty = (symbol, title, text, action) =>
  h(
    "div",
    { class: "empty" },
    h("span", { class: "tile" }, icon(symbol)),
    h("h2", {}, title),
    h("p", {}, text),
    action,
  );

/** @param {"failed" | "warning"} tone @param {...Child} text */
export const notice = (tone, ...text) =>
  h("div", { class: "notice", "data-state": tone }, icon(tone === "failed" ? tone : "alert"), h("div", {}, text));

/** Shows what is wrong above every page, or with no `text` clears it. @param {string} [text] */
export function showTrouble(text) {
  patch(/** @type {HTMLElement} */ (document.getElementById("trouble")), text && notice("warning", text));
}

/** @param {import("../types.js").Problem} problem */
export const problemText = ({ file, line, path, message }) =>
  [file && (line ? `${file}:${line}` : file), path, message].filter(Boolean).join(": ");
