// A plan's files, as JSON.

import { h, uniqueKey } from "../dom.js";
import { numeral } from "../format.js";

const MAX_COLOURED = 200_000;
const MAX_SHOWN = 2_000_000;
const TOKEN = /("(?:[^"\\]|\\.)*"(?::)?)/;

/** @param {object} value */
function code(value) {
  const text = JSON.stringify(value, null, 2);
  if (text.length > MAX_SHOWN)
    return `${text.slice(0, MAX_SHOWN)}\n… and ${numeral(text.length - MAX_SHOWN)} more characters, which the API has`;
  if (text.length > MAX_COLOURED) return text;
  return text
    .split(TOKEN)
    .map((piece, index) =>
      index % 2 ? h("span", { class: piece.endsWith(":") ? "json-key" : "json-text" }, piece) : piece,
    );
}

/** Tasks are drawn when they are opened. @param {string} title @param {object} value @param {boolean} isOpen */
function file(title, value, isOpen) {
  const text = h("pre", { tabindex: 0 });
  const ontoggle = () => text.firstChild || text.append(h("code", {}, code(value)));
  return h("details", { class: "card file", open: isOpen, ontoggle }, h("summary", {}, h("code", {}, title)), text);
}

/** @param {import("../types.js").Plan} plan */
export function definitionView({ target, definition, tasks }) {
  const named = Object.entries(tasks);
  return h(
    "div",
    { class: "stack", key: uniqueKey() },
    Object.entries(definition).map(([kind, value]) => file(`${target}/${kind}.json`, value, true)),
    named.map(([reference, manifest]) => file(`${reference}/manifest.json`, manifest, named.length <= 5)),
  );
}
