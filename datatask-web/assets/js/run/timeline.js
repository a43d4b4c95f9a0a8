// A run's attempts along time, a row for each step.

import { h } from "../dom.js";
import { capitalised, count, elapsed, numeral, roundDuration, roundStep } from "../format.js";
import { tally } from "../states.js";
import { icon } from "../ui/icons.js";
import { stateFilter, stateMark } from "../ui/widgets.js";
import { currentQuery, redraw } from "../urls.js";
import { attemptResult, attemptState, stepUrl } from "./model.js";

/** @typedef {import("./model.js").RunModel} RunModel */
/** @typedef {import("../types.js").Step} Step */

const ROWS_AT_ONCE = 200;

/** Scrolls the timeline, but not the page. @param {HTMLElement} page */
export function revealChosenRow(page) {
  const [rows, row] = [page.querySelector(".rows"), page.querySelector(".rows [aria-current]")];
  if (!rows || !row) return;
  const [view, box] = [rows.getBoundingClientRect(), row.getBoundingClientRect()];
  if (box.top < view.top + box.height || box.bottom > view.bottom)
    rows.scrollTop += box.top - view.top - view.height / 2;
}

/** @returns {(model: RunModel, selected: Step) => HTMLElement} */
export function timeline() {
  const unfolded = new Set();
  let limit = ROWS_AT_ONCE;

  return (model, selected) => {
    const { state = "" } = currentQuery();
    const start = Date.parse(model.run["started-at"] ?? model.run["created-at"]);
    const end = model.run["finished-at"] ? Date.parse(model.run["finished-at"]) : Date.now();
    const length = Math.max(end - start, 1);
    const percent = (/** @type {number} */ ms) => `${Math.min(100, Math.max(0, (100 * ms) / length))}%`;
    const tick = roundStep(length, 6);
    const ticks = Array.from({ length: Math.ceil((0.93 * length) / tick) }, (_, index) => index * tick);

    /** @param {string} kind @param {?string} from @param {?string} to @param {string} title */
    const bar = (kind, from, to, title) =>
      from &&
      h("span", {
        class: "bar",
        "data-state": kind,
        role: "img",
        "aria-label": title,
        title,
        style: {
          left: percent(Date.parse(from) - start),
          width: percent((to ? Date.parse(to) : end) - Date.parse(from)),
        },
      });

    /** @param {Step} step */
    function bars(step) {
      if (model.instances.get(step.name)?.length) return [bar(step.state, ...model.span(step), model.caption(step))];
      return step.attempts.flatMap((attempt) => {
        const { number, "launched-at": launched, "started-at": started, "finished-at": finished } = attempt;
        return [
          bar(
            "starting",
            launched,
            started ?? finished,
            `Attempt ${number}: starting, ${elapsed(launched, started ?? finished)}`,
          ),
          bar(
            attemptState(attempt),
            started,
            finished,
            `Attempt ${number}: ${attemptResult(attempt)}, ${elapsed(started, finished)}`,
          ),
        ];
      });
    }

    /** @param {Step} step */
    function row(step) {
      const { name } = step;
      const instances = model.instances.get(name)?.length;
      const drawn = bars(step).filter(Boolean);
      const fold = () => {
        if (!unfolded.delete(name)) unfolded.add(name);
        redraw();
      };
      return h(
        "li",
        { key: name, class: step["instance-of"] && "instance", "aria-current": step === selected && "true" },
        h(
          "div",
          { class: "label" },
          stateMark(step.state),
          h("a", { href: stepUrl(name), title: name }, name),
          Boolean(instances) &&
            h(
              "button",
              { class: "fold", "aria-expanded": String(unfolded.has(name)), onclick: fold },
              count(instances ?? 0, "item"),
              icon(unfolded.has(name) ? "up" : "down"),
            ),
        ),
        h(
          "div",
          { class: "track" },
          drawn.length ? drawn : h("span", { class: "quiet why" }, capitalised(step.explanation ?? "")),
        ),
        h("div", { class: "quiet result", title: step.waiting }, model.caption(step)),
      );
    }

    const steps = model.run.steps.filter(
      (step) => (!state || step.state === state) && (!step["instance-of"] || unfolded.has(step["instance-of"])),
    );
    const showMore = () => {
      limit += ROWS_AT_ONCE;
      redraw();
    };
    return h(
      "section",
      { class: "card timeline", key: "timeline", "aria-label": "Timeline" },
      stateFilter(tally(model.declared)),
      h(
        "div",
        { class: "rows", style: { "--tick": percent(tick) } },
        h(
          "div",
          { class: "axis", "aria-hidden": "true" },
          h("div", {}),
          h(
            "div",
            { class: "track" },
            ticks.map((ms) => h("span", { style: { left: percent(ms) } }, roundDuration(ms))),
          ),
        ),
        h("ol", {}, steps.filter((step, index) => index < limit || step === selected).map(row)),
        steps.length > limit &&
          h("button", { class: "button more", onclick: showMore }, `Show more of the ${numeral(steps.length)}`),
      ),
    );
  };
}
