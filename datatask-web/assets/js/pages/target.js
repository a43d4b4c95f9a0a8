// One task or pipeline, as the catalog has it now.

import { codeOf, get, getPage, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { capitalised, count } from "../format.js";
import { graphView } from "../graph/graph.js";
import { isOfWholeRun } from "../live.js";
import { pauseButton, startButton } from "../parts/actions.js";
import { definitionView } from "../parts/definition.js";
import { empty, notice, problemText } from "../parts/notices.js";
import { runsTable } from "../parts/runs-table.js";
import { crontab, nextTick } from "../parts/timing.js";
import { chips, facts, tabs } from "../parts/widgets.js";
import { currentQuery, url } from "../urls.js";

/** @typedef {import("../types.js").Plan} Plan */

/** @param {string} target @returns {import("../types.js").Page} */
export function targetPage(target) {
  const element = h("div", { class: "page" });
  /** @type {{plan: Plan, text: string, graph: import("../graph/graph.js").Graph, definition: HTMLElement} | undefined} */
  let loaded;
  let problem = "";
  /** @type {{items: import("../types.js").RunSummary[], hasMore: boolean}} */
  let runs = { items: [], hasMore: false };
  /** @type {import("../types.js").Schedule | undefined} */
  let schedule;

  async function loadPlan() {
    try {
      const plan = await get("plan", { target });
      const text = JSON.stringify(plan);
      if (text !== loaded?.text)
        loaded = { plan, text, graph: graphView("graph", { target }, plan), definition: definitionView(plan) };
      problem = "";
    } catch (error) {
      if (codeOf(error) !== "invalid") throw error;
      [loaded, problem] = [undefined, messageOf(error)];
    }
  }

  async function load() {
    const [page, schedules] = await Promise.all([
      getPage("runs", { target, limit: 10 }),
      get("schedules", { target }),
      loadPlan(),
    ]);
    runs = page;
    schedule = schedules.find((/** @type {{id: string}} */ { id }) => id === target);
  }

  function render() {
    const { tab, step } = currentQuery();
    const plan = loaded?.plan;
    const isDefinition = tab === "definition";
    document.title = `${target} · DataTask`;
    patch(
      element,
      h(
        "header",
        { class: "heading" },
        h(
          "div",
          {},
          h("nav", { class: "crumbs", "aria-label": "Breadcrumb" }, h("a", { href: "catalog" }, "Catalog")),
          h("h1", {}, target),
          h("p", { class: "quiet" }, plan?.description),
        ),
        h("div", { class: "buttons" }, schedule && pauseButton(schedule), plan && startButton(plan, true)),
      ),
      problem && notice("failed", problem),
      !problem && schedule?.problem && notice("failed", schedule.problem),
      plan && [
        plan.warnings.map((warning) => notice("warning", problemText(warning))),
        facts([
          ["Kind", capitalised(plan.kind)],
          ["Size", plan.kind === "pipeline" && count(plan.steps.length, "step")],
          ["Schedule", plan.schedule && crontab(plan.schedule)],
          ["Ticks", plan.schedule && nextTick(schedule)],
          [
            "Params",
            Object.keys(plan.params).length > 0 &&
              chips(
                Object.fromEntries(Object.entries(plan.params).map(([name, value]) => [name, value ?? "(required)"])),
              ),
          ],
        ]),
        tabs(
          "tab",
          [
            ["", "Overview"],
            ["definition", "Definition"],
          ],
          isDefinition ? tab : "",
        ),
      ],
      isDefinition ? loaded?.definition : plan?.kind === "pipeline" && loaded?.graph.element,
      !isDefinition &&
        h(
          "section",
          { class: "card", key: "runs", "aria-label": "Recent runs" },
          runs.items.length ? runsTable(runs.items) : empty("list", "No runs yet", "Its runs will appear here."),
        ),
      !isDefinition &&
        runs.hasMore &&
        h("div", { class: "pager" }, h("a", { class: "button", href: url("runs", { target }) }, "All its runs")),
    );
    loaded?.graph.show(undefined, step);
  }

  return { element, load, render, concerns: isOfWholeRun, ignoresQuery: true };
}
