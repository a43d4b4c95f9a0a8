// A target's latest runs as dates by steps, under a chart of their durations.

import { get } from "../api.js";
import { h } from "../dom.js";
import { duration, roundDuration, roundStep, wallClock } from "../format.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/notices.js";
import { panel } from "../ui/widgets.js";
import { currentQuery, here, runUrl } from "../urls.js";

/** @typedef {import("../types.js").Grid} Grid */
/** @typedef {import("../types.js").RunSummary} RunSummary */
/** @typedef {?{state: string, seconds: ?number}} Cell */

const MONTH = new Intl.DateTimeFormat("en", { month: "short", timeZone: "UTC" });
/** @type {Record<string, [rows: number, columns: number]>} */
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** @param {string} target */
export function gridView(target) {
  /** @type {Grid} */
  let grid = { steps: [], "more-steps": false, runs: [] };

  async function load() {
    grid = await get("grid", { target });
  }

  function render() {
    const runs = grid.runs.map(({ run }) => run);
    if (!runs.length) return panel("History", empty("chart", "No runs yet", "Each run will get a column here."));
    /** @type {[step: string, cells: Cell[]][]} */
    const rows = [
      ["", runs.map(wholeRun)],
      ...grid.steps.map((step, index) => /** @type {[string, Cell[]]} */ ([step, cellsOf(grid, index)])),
    ];
    const [chosen, charted] = rows.find(([step]) => step === currentQuery().step) ?? rows[0];
    const usual = median(charted);
    const table = h(
      "table",
      { class: "grid", onkeydown: moveFocus },
      h("thead", {}, chart(charted, usual), dates(runs)),
      h(
        "tbody",
        {},
        rows.map(([step, cells]) => row(step, cells, runs, step === chosen)),
      ),
    );
    const caption = `Duration of ${chosen || "the whole run"}`;
    return panel(
      "History",
      [
        h("div", { class: "grid-scroller", key: "grid" }, table),
        grid["more-steps"] && h("p", { class: "quiet none" }, `Only the first ${grid.steps.length} steps are shown.`),
      ],
      h("span", { class: "quiet" }, usual === undefined ? caption : `${caption}: median ${duration(1000 * usual)}`),
    );
  }

  return { load, render };
}

/** @param {Grid} grid @param {number} index */
const cellsOf = (grid, index) => grid.runs.map(({ cells }) => cells[index]);

/** @param {RunSummary} run @returns {Cell} */
const wholeRun = ({ state, "started-at": start, "finished-at": end }) => ({
  state,
  seconds: start && end ? (Date.parse(end) - Date.parse(start)) / 1000 : null,
});

/** Of the successes, since a failure may end early. @param {Cell[]} cells @returns {number | undefined} */
function median(cells) {
  const times = cells.flatMap((cell) => (cell?.state === "succeeded" ? (cell.seconds ?? []) : []));
  times.sort((a, b) => a - b);
  const middle = (times.length - 1) / 2;
  return times.length ? (times[Math.floor(middle)] + times[Math.ceil(middle)]) / 2 : undefined;
}

/** @param {Cell[]} cells @param {number | undefined} usual */
function chart(cells, usual) {
  const longest = 1000 * Math.max(0.001, ...cells.map((cell) => cell?.seconds ?? 0));
  const mark = roundStep(longest, 4);
  const marks = Math.ceil(longest / mark);
  const height = (/** @type {number} */ ms) => `${(100 * ms) / (marks * mark)}%`;
  const labels = Array.from({ length: marks + 1 }, (_, index) =>
    h("span", { class: "quiet", style: { bottom: height(index * mark) } }, roundDuration(index * mark)),
  );
  const bar = (/** @type {Cell} */ cell) =>
    typeof cell?.seconds === "number" &&
    h("i", { "data-state": cell.state, title: summary(cell), style: { height: height(1000 * cell.seconds) } });
  return h(
    "tr",
    {
      class: usual === undefined ? "chart" : "chart has-median",
      "aria-hidden": "true",
      style: { "--mark": height(mark), "--usual": height(1000 * (usual ?? 0)) },
    },
    h("th", {}, h("div", {}, labels)),
    cells.map((cell) => h("td", {}, h("div", {}, bar(cell)))),
  );
}

/** In each run's own zone. With several runs a day, columns show times. @param {RunSummary[]} runs */
function dates(runs) {
  const times = runs.map((run) => wallClock(run["scheduled-time"]));
  const isTimed = new Set(times.map((time) => time.slice(0, 10))).size < new Set(times).size;
  const group = (/** @type {string} */ time = "") => time.slice(0, isTimed ? 10 : 7);
  const heading = (/** @type {string} */ time, /** @type {number} */ index) => {
    const month = MONTH.format(new Date(`${time.slice(0, 7)}-01T00:00Z`));
    const day = Number(time.slice(8, 10));
    return h(
      "th",
      { scope: "col", class: isTimed && "timed", title: time, "aria-label": time },
      group(time) !== group(times[index - 1]) && h("b", {}, isTimed ? `${day}/${Number(time.slice(5, 7))}` : month),
      h("span", { class: "quiet" }, isTimed ? time.slice(11) : day),
    );
  };
  return h("tr", { class: "dates" }, h("td", {}), times.map(heading));
}

/** @param {string} step Empty for the whole run. @param {Cell[]} cells @param {RunSummary[]} runs @param {boolean} isChosen */
function row(step, cells, runs, isChosen) {
  const name = step || "Whole run";
  const link = (/** @type {NonNullable<Cell>} */ cell, /** @type {RunSummary} */ run) => {
    const label = `${name}, ${wallClock(run["scheduled-time"])}: ${summary(cell)}`;
    const attributes = { class: "cell", "data-state": cell.state, title: label, "aria-label": label, tabindex: -1 };
    return h("a", { ...attributes, href: runUrl(run.id, { step }) }, icon(cell.state));
  };
  return h(
    "tr",
    { key: `step ${step}`, class: !step && "whole", "aria-current": isChosen && "true" },
    h("th", { scope: "row" }, h("a", { href: here({ step }), title: name, tabindex: isChosen ? 0 : -1 }, name)),
    cells.map((cell, index) => h("td", {}, cell && link(cell, runs[index]))),
  );
}

/** @param {NonNullable<Cell>} cell */
const summary = ({ state, seconds }) => (seconds === null ? state : `${state}, ${duration(1000 * seconds)}`);

/** An arrow key leads to the next link in its direction. @param {KeyboardEvent} event */
function moveFocus(event) {
  const from = /** @type {HTMLElement} */ (event.target).closest("td, th");
  const move = MOVES[event.key];
  if (!move || !(from instanceof HTMLTableCellElement) || event.altKey) return;
  event.preventDefault();
  const { rows } = /** @type {HTMLTableElement} */ (event.currentTarget);
  let [row, column] = [/** @type {HTMLTableRowElement} */ (from.parentElement).rowIndex, from.cellIndex];
  for (;;) {
    [row, column] = [row + move[0], column + move[1]];
    const cell = rows[row]?.cells[column];
    const link = cell?.querySelector("a");
    if (!cell || link) return link?.focus();
  }
}
