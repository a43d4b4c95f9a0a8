// The text of a log line, with its colours and what was searched for.

import { h } from "../dom.js";
import { numeral } from "../format.js";

/** @typedef {import("../types.js").Span} Span */

const MAX_SHOWN = 10_000;
const MAX_MARKS = 200;

/** @param {Span["color"]} color */
const css = (color) => (typeof color === "number" ? `var(--ansi-${color})` : (color ?? ""));

/** @param {import("../types.js").LogLine} line @param {RegExp | undefined} pattern */
export function lineText(line, pattern) {
  const spans = line.spans ?? [{ text: line.text }];
  const whole = spans.map(({ text }) => text).join("");
  const matches = pattern ? [...whole.slice(0, MAX_SHOWN).matchAll(pattern)].slice(0, MAX_MARKS) : [];
  let start = 0;
  const pieces = spans.map((span) => {
    const [from, to] = [start, Math.min(start + span.text.length, MAX_SHOWN)];
    start += span.text.length;
    return from < to && styled(span, marked(whole, from, to, matches));
  });
  const rest = whole.length - MAX_SHOWN;
  return [
    pieces,
    rest > 0 && h("span", { class: "remark" }, ` … ${numeral(rest)} more characters are in the download`),
  ];
}

/** @param {string} text @param {number} from @param {number} to @param {RegExpExecArray[]} matches */
function marked(text, from, to, matches) {
  const pieces = [];
  for (const match of matches) {
    const [start, end] = [Math.max(from, match.index), Math.min(to, match.index + match[0].length)];
    if (start >= end) continue;
    pieces.push(text.slice(from, start), h("mark", {}, text.slice(start, end)));
    from = end;
  }
  return [...pieces, text.slice(from, to)];
}

/** @param {Span} span @param {import("../dom.js").Child} content */
function styled(span, content) {
  const effects = /** @type {const} */ (["bold", "dim", "italic", "underline"]).filter((effect) => span[effect]);
  // The themed colours are chosen to show against the page, so only the page's colour shows on them.
  const color = typeof span.background === "number" ? "var(--log)" : css(span.color);
  return h("span", { class: effects.join(" "), style: { color, "background-color": css(span.background) } }, content);
}
