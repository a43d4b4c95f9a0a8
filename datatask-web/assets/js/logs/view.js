// One attempt's log: live, and as quick to open at a million lines as at ten.

import { messageOf } from "../api.js";
import { h, patch, uniqueKey } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../ui/icons.js";
import { iconButton } from "../ui/widgets.js";
import { currentQuery, here, url } from "../urls.js";
import { lineText } from "./line.js";
import { Scroller } from "./scroller.js";
import { logSearch } from "./search.js";
import { LogSource } from "./source.js";

const POLL_MS = 500;
const CLOCK = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
});

/** It holds for each log that is opened after it is switched. */
let wraps = true;

/** @param {string} run @param {string} step @param {number} attempt */
export function logView(run, step, attempt) {
  const source = new LogSource(run, step, attempt);
  const scroller = new Scroller(draw);
  const search = logSearch(source, (line) => (line === undefined ? draw() : scroller.centre(line)));
  const [size, remark] = [h("span", { class: "quiet size" }), h("p", { class: "log-remark" })];
  const wrapButton = iconButton("wrap", "Wrap long lines", () => {
    wraps = !wraps;
    draw();
  });
  const download = {
    class: "button square",
    href: url(`api/${source.path}/text`, source.query),
    download: true,
    title: "Download the log",
    "aria-label": "Download the log",
  };
  const element = h(
    "div",
    { class: "log", key: uniqueKey() },
    h(
      "div",
      { class: "log-tools" },
      search.controls,
      size,
      wrapButton,
      iconButton("top", "Go to the first line", () => scroller.moveTo(-Infinity)),
      iconButton("bottom", "Go to the last line, and follow", () => scroller.moveTo(Infinity)),
      h("a", download, icon("download")),
    ),
    scroller.element,
    remark,
  );
  let [isLive, isClosed, isFetching, isStarted] = [true, false, false, false];
  let error = "";
  /** The line that the URL names, from 0. */
  let linked = NaN;

  /** @param {number} from */
  async function fetchLines(from) {
    try {
      const hasLines = await source.fetch(from);
      error = "";
      return hasLines;
    } catch (failure) {
      error = messageOf(failure);
      return false;
    }
  }

  async function poll() {
    for (let isLast = false; !isClosed && !isLast; ) {
      isLast = !isLive;
      if (!document.hidden || isLast) await fetchLines(source.total);
      isLast &&= !error;
      draw();
      search.goOn();
      if (!isLast) await new Promise((resolve) => setTimeout(resolve, error ? 4 * POLL_MS : POLL_MS));
    }
  }

  /** @param {number} number @param {RegExp | undefined} pattern */
  function row(number, pattern) {
    const line = source.lines.get(number);
    const isCurrent = number === (search.line() ?? linked);
    return h(
      "div",
      { key: String(number), class: isCurrent ? "line current" : "line", "data-stream": line?.stream },
      h(
        "a",
        { class: "line-number", href: here({ step, attempt, line: number + 1 }), tabindex: -1, title: line?.stream },
        number + 1,
      ),
      h("span", { class: "line-time" }, line && CLOCK.format(new Date(line.time))),
      h(
        "span",
        { class: "line-text" },
        line ? lineText(line, pattern) : source.isCut(number) && h("span", { class: "remark" }, "(cut)"),
      ),
    );
  }

  function draw() {
    if (isClosed) return;
    const pattern = search.pattern();
    const named = Number(currentQuery().line) - 1;
    const isNewLink = source.isKnown && !Object.is(named, linked);
    if (isNewLink) linked = named;
    element.style.setProperty("--digits", String(String(source.total).length));
    element.classList.toggle("wrapped", wraps);
    wrapButton.ariaPressed = String(wraps);
    const [first, end] = scroller.draw(source.total, (number) => row(number, pattern));
    if (isNewLink && named >= 0) {
      // On a phone the log starts below the fold.
      element.scrollIntoView({ block: "nearest" });
      if (!scroller.isInView(named)) return scroller.centre(named);
    }
    patch(size, source.isKnown && count(source.total, "line"), isLive && scroller.follows && " · following");
    patch(
      remark,
      error ||
        (source.isKnown && !source.total && (isLive ? "Nothing has been written yet." : "This attempt wrote nothing.")),
    );
    const from = source.gap(first, end);
    if (from === undefined || isFetching) return;
    isFetching = true;
    fetchLines(from).then((hasLines) => {
      isFetching = false;
      if (hasLines) draw();
    });
  }

  /** @param {boolean} isRunning Whether the attempt may write more. */
  function show(isRunning) {
    isLive = isRunning;
    if (isStarted) draw();
    else poll();
    isStarted = true;
  }

  return { element, show, close: () => void (isClosed = true) };
}
