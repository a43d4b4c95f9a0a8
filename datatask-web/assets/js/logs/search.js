// Finds text in a whole log. The server searches; only line numbers are kept here.

import { messageOf } from "../api.js";
import { h } from "../dom.js";
import { numeral } from "../format.js";
import { icon } from "../ui/icons.js";
import { iconButton } from "../ui/widgets.js";

const MAX_MATCHES = 5000;

/** @param {import("./source.js").LogSource} source @param {(line?: number) => void} onChange With a line, to go to it. */
export function logSearch(source, onChange) {
  const input = h("input", {
    type: "search",
    placeholder: "Search the log",
    "aria-label": "Search the log",
    maxlength: 250,
    autocomplete: "off",
  });
  const status = h("span", { class: "quiet matches", role: "status" });
  const start = (text = "") => ({
    text,
    matches: /** @type {number[]} */ ([]),
    next: 0,
    at: 0,
    isBusy: false,
    error: "",
  });
  let search = start();
  let timer = 0;

  function report() {
    const { text, matches, at, isBusy, next, error } = search;
    const found = matches.length
      ? `${numeral(at + 1)} of ${numeral(matches.length)}${next < source.total ? "+" : ""}`
      : "";
    status.textContent = text && (error || found || (isBusy ? "Searching…" : "No match"));
  }

  /** Searches what has not been, which is also how it keeps up with a log that grows. */
  async function goOn() {
    const mine = search;
    if (!mine.text || mine.isBusy || mine.error) return;
    mine.isBusy = true;
    while (
      mine === search &&
      input.isConnected &&
      mine.next < source.total &&
      mine.matches.length < mine.at + MAX_MATCHES
    ) {
      report();
      const page = await source
        .request({ search: mine.text, from: mine.next, limit: 1000 })
        .catch((error) => void (mine.error = messageOf(error)));
      if (!page || page.next <= mine.next) break;
      const isFirst = !mine.matches.length;
      mine.matches.push(...page.lines.map(({ number }) => number));
      mine.next = page.next;
      if (mine === search && isFirst) onChange(mine.matches[0]);
    }
    mine.isBusy = false;
    report();
  }

  function restart() {
    clearTimeout(timer);
    search = start(input.value);
    report();
    onChange();
    goOn();
  }

  /** @param {number} by */
  function step(by) {
    if (input.value !== search.text || search.error) return restart();
    if (!search.matches.length) return;
    search.at = (search.at + by + search.matches.length) % search.matches.length;
    report();
    onChange(search.matches[search.at]);
    if (search.at === search.matches.length - 1) goOn();
  }

  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(restart, 250);
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
  };

  return {
    controls: [
      h("label", { class: "search" }, icon("search"), input),
      iconButton("up", "Previous match", () => step(-1)),
      iconButton("down", "Next match", () => step(1)),
      status,
    ],
    goOn,
    pattern: () => (search.text ? new RegExp(search.text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu") : undefined),
    line: () => /** @type {number | undefined} */ (search.matches[search.at]),
  };
}
