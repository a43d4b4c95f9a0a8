// One task or pipeline, as the catalog has it now.

import { codeOf, get, getPage, getStarters, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { capitalised, count } from "../format.js";
import { graphView } from "../graph/graph.js";
import { isOfWholeRun } from "../live.js";
import { lookInPlan } from "../run/step-look.js";
import { backfillButton, backfillsView } from "../history/backfills.js";
import { gridView } from "../history/grid.js";
import { pauseButton, startButton } from "../ui/actions.js";
import { definitionView } from "../ui/definition.js";
import { empty, notice, problemText } from "../ui/notices.js";
import { runsTable } from "../ui/runs-table.js";
import { Service } from "../ui/service.js";
import { crontab, nextTick, triggerList } from "../ui/timing.js";
import { chips, crumbs, facts, panel, table, tabs } from "../ui/widgets.js";
import { currentQuery, targetUrl, url } from "../urls.js";

/** @typedef {import("../types.js").Plan} Plan */
/** @typedef {import("../types.js").Starter} Starter */
/** @typedef {import("../types.js").Use} Use */

/** @type {[string, string][]} */
const TABS = [
  ["", "Overview"],
  ["history", "History"],
  ["backfills", "Backfills"],
  ["definition", "Definition"],
];

const chosenTab = () => TABS.find(([tab]) => tab === currentQuery().tab)?.[0] ?? "";

/** @param {string} target @returns {import("../types.js").Page} */
export function targetPage(target) {
  const element = h("div", { class: "page" });
  const [graph, service] = [graphView("step"), new Service(target)];
  /** The tabs that load what they show. @type {Record<string, {load: () => Promise<void>, render: () => HTMLElement}>} */
  const views = { history: gridView(target), backfills: backfillsView(target) };
  /** @type {{plan: Plan, text: string, definition: HTMLElement} | undefined} */
  let loaded;
  let problem = "";
  /** @type {{items: import("../types.js").RunSummary[], hasMore: boolean}} */
  let runs = { items: [], hasMore: false };
  /** @type {Starter | undefined} */
  let starter;
  /** @type {Use[]} */
  let uses = [];
  const loadedTabs = new Set(["", "definition"]);

  async function loadPlan() {
    try {
      const plan = await get("plan", { target });
      const text = JSON.stringify(plan);
      if (text !== loaded?.text) loaded = { plan, text, definition: definitionView(plan) };
      if (plan.kind === "deployment") service.refresh();
      problem = "";
    } catch (error) {
      if (codeOf(error) !== "invalid") throw error;
      [loaded, problem] = [undefined, messageOf(error)];
    }
  }

  async function load() {
    const tab = chosenTab();
    const [page, starters, used] = await Promise.all([
      getPage("runs", { target, limit: 10 }),
      getStarters(target),
      tab === "" ? get("uses", { task: target }) : uses,
      views[tab]?.load(),
      loadPlan(),
    ]);
    [runs, uses] = [page, used];
    starter = starters.find(({ id }) => id === target);
    loadedTabs.add(tab);
  }

  /** @returns {[string, string][]} */
  function choices() {
    const plan = loaded?.plan;
    return TABS.filter(
      ([tab]) =>
        !(tab === "history" && plan?.kind === "deployment") &&
        !(tab === "backfills" && plan && !plan.schedule) &&
        !(tab === "definition" && !plan),
    );
  }

  function summary() {
    const kind = loaded?.plan.kind;
    if (kind === "deployment") return service.replicas();
    const all = runs.hasMore && h("a", { href: url("runs", { target }) }, "All its runs");
    return [
      kind === "pipeline" && graph.element,
      uses.length > 0 && panel("Used as a step", table([["Pipeline"], ["Step"]], uses.map(useRow))),
      (runs.items.length > 0 || !uses.length) &&
        panel(
          "Recent runs",
          runs.items.length ? runsTable(runs.items) : empty("list", "No runs yet", "Its runs will appear here."),
          all,
        ),
    ];
  }

  /** @param {string} tab */
  function content(tab) {
    if (!loadedTabs.has(tab)) return h("p", { class: "loading" }, "Loading…");
    if (tab === "definition") return loaded?.definition;
    return views[tab]?.render() ?? summary();
  }

  function render() {
    const plan = loaded?.plan;
    const trouble = problem || starter?.problem;
    document.title = `${target} · DataTask`;
    patch(
      element,
      h(
        "header",
        { class: "heading" },
        h("div", {}, crumbs("catalog", "Catalog"), h("h1", {}, target), h("p", { class: "quiet" }, plan?.description)),
        h(
          "div",
          { class: "buttons" },
          starter && pauseButton(starter),
          plan && [backfillButton(plan), startButton(plan, true)],
        ),
      ),
      trouble && notice("failed", trouble),
      plan?.warnings.map((warning) => notice("warning", problemText(warning))),
      plan && planFacts(plan, starter, service),
      tabs(choices(), chosenTab(), { step: null }),
      content(chosenTab()),
    );
    if (loaded && graph.element.isConnected)
      graph.show({
        identity: loaded.text,
        drawing: () => get("graph", { target }),
        look: lookInPlan(loaded.plan),
        selected: currentQuery().step,
        isChosen: true,
      });
  }

  return { element, load, render, concerns: isOfWholeRun, loadsFor: chosenTab };
}

/** @param {Plan} plan @param {Starter | undefined} starter @param {Service} service */
function planFacts({ kind, steps, schedule, triggers = [], labels = {}, params }, starter, service) {
  const isService = kind === "deployment";
  const defaults = Object.entries(params).map(([name, value]) => [name, value ?? "(required)"]);
  return facts([
    ["Kind", isService ? "Service" : capitalised(kind)],
    ["State", isService && service.state()],
    ["Address", isService && service.addresses()],
    ["Size", kind === "pipeline" && count(steps.length, "step")],
    ["Schedule", schedule && crontab(schedule)],
    ["Triggers", triggers.length > 0 && triggerList(triggers)],
    ["Starts", (schedule || triggers.length > 0) && nextTick(starter)],
    ["Params", chips(Object.fromEntries(defaults))],
    ["Labels", chips(labels)],
  ]);
}

/** @param {Use} use */
const useRow = ({ target, step }) =>
  h(
    "tr",
    {},
    h("td", {}, h("a", { class: "name", href: targetUrl(target) }, target)),
    h("td", {}, h("a", { href: targetUrl(target, { tab: "history", step }) }, step)),
  );
