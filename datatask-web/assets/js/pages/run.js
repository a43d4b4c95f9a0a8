// One run.

import { get } from "../api.js";
import { announce, h, patch } from "../dom.js";
import { capitalised, shortId } from "../format.js";
import { graphView } from "../graph/graph.js";
import { definitionView } from "../parts/definition.js";
import { tabs } from "../parts/widgets.js";
import { runHeader } from "../run/header.js";
import { RunModel } from "../run/model.js";
import { stepPanel } from "../run/step-panel.js";
import { stepPicker } from "../run/step-picker.js";
import { revealChosenRow, timeline } from "../run/timeline.js";
import { currentQuery } from "../urls.js";

/** @type {[string, string][]} */
const TABS = [
  ["", "Graph"],
  ["timeline", "Timeline"],
  ["logs", "Logs"],
  ["definition", "Definition"],
];

/** A run that has ended changes only by being retried, which an event tells unless it was missed. */
const ENDED_POLL_MS = 60_000;

/** @param {string} id Or a prefix of one. @returns {import("../types.js").Page} */
export function runPage(id) {
  const element = h("div", { class: "page run" });
  const [panel, showTimeline] = [stepPanel(), timeline()];
  /** @type {RunModel} */
  let model;
  /** A run's plan never changes. @type {Promise<import("../types.js").Plan> | undefined} */
  let plan;
  /** @type {import("../graph/graph.js").Graph | undefined} */
  let graph;
  /** @type {HTMLElement | undefined} */
  let definition;
  let [asked, shown, place] = [0, 0, ""];
  let freshUntil = 0;

  async function load() {
    if (model?.hasEnded && !model.run.waiting && Date.now() < freshUntil) return;
    freshUntil = Date.now() + ENDED_POLL_MS;
    const turn = ++asked;
    plan ??= get(`runs/${id}/plan`);
    const [run, planned] = await Promise.all([get(`runs/${id}`), plan]).catch((error) => {
      plan = undefined;
      throw error;
    });
    if (turn < shown) return;
    if (model && model.run.state !== run.state) announce(`The run is now ${run.state}.`);
    [model, shown] = [new RunModel(run, planned), turn];
  }

  function render() {
    const query = currentQuery();
    const tab = TABS.find(([value]) => value === query.tab)?.[0] ?? "";
    const step = model.steps.get(query.step ?? "") ?? model.mostTelling();
    document.title = `${capitalised(model.run.state)}: ${model.run.target} ${shortId(model.run.id)} · DataTask`;
    element.dataset.tab = tab || "graph";
    patch(
      element,
      runHeader(model),
      tabs("tab", TABS, tab),
      tab === "" && (graph ??= graphView(`runs/${id}/graph`, {}, model.plan)).element,
      tab === "timeline" && showTimeline(model, step),
      tab === "logs" && stepPicker(model, step),
      tab === "definition" ? (definition ??= definitionView(model.plan)) : panel.element,
    );
    graph?.show(model, step["instance-of"] ?? step.name);
    if (place !== `${tab} ${step.name}`) revealChosenRow(element);
    place = `${tab} ${step.name}`;
    if (tab === "definition") panel.close();
    else panel.show(model, step);
  }

  /** @param {import("../types.js").RunEvent} event */
  function concerns({ run, type, target }) {
    const mayBeRetry = type === "run-created" && target === model?.run.target;
    if (mayBeRetry) freshUntil = 0;
    return mayBeRetry || run.startsWith(id);
  }

  return { element, load, render, concerns, ignoresQuery: true, close: panel.close };
}
