// One run.

import { get } from "../api.js";
import { announce, h, patch } from "../dom.js";
import { capitalised, shortId } from "../format.js";
import { graphView } from "../graph/graph.js";
import { partsView } from "../parts/view.js";
import { definitionView } from "../ui/definition.js";
import { tabs } from "../ui/widgets.js";
import { runHeader } from "../run/header.js";
import { RunModel, chosenAttempt } from "../run/model.js";
import { lookInRun } from "../run/step-look.js";
import { stepPanel } from "../run/step-panel.js";
import { stepPicker } from "../run/step-picker.js";
import { revealChosenRow, timeline } from "../run/timeline.js";
import { currentQuery, here } from "../urls.js";

/** @type {[string, string][]} */
const TABS = [
  ["", "Graph"],
  ["parts", "Parts"],
  ["timeline", "Timeline"],
  ["logs", "Logs"],
  ["definition", "Definition"],
];

/** A run that has ended changes only by being retried or starting others, which an event tells unless it was missed. */
const ENDED_POLL_MS = 60_000;
const MAX_EFFECTS = 20;

/** @param {string} id Or a prefix of one. @returns {import("../types.js").Page} */
export function runPage(id) {
  const element = h("div", { class: "page run" });
  const [panel, showTimeline] = [stepPanel(), timeline()];
  /** @type {RunModel} */
  let model;
  /** A run's plan never changes. @type {Promise<import("../types.js").Plan> | undefined} */
  let plan;
  const graph = graphView("step");
  /** @type {{name: string, view: ReturnType<typeof partsView>} | undefined} */
  let parts;
  /** @type {HTMLElement | undefined} */
  let definition;
  let [asked, shown, place] = [0, 0, ""];
  let freshUntil = 0;

  async function load() {
    if (model?.hasEnded && !model.run.waiting && Date.now() < freshUntil) return;
    freshUntil = Date.now() + ENDED_POLL_MS;
    const turn = ++asked;
    plan ??= get(`runs/${id}/plan`);
    const triggered = get(`runs/${id}/effects`, { limit: MAX_EFFECTS });
    const [run, planned, effects] = await Promise.all([get(`runs/${id}`), plan, triggered]).catch((error) => {
      plan = undefined;
      throw error;
    });
    if (turn < shown) return;
    if (model && model.run.state !== run.state) announce(`The run is now ${run.state}.`);
    [model, shown] = [new RunModel(run, planned, effects), turn];
  }

  /** @param {import("../types.js").Step} step */
  function partsOf(step) {
    const attempt = chosenAttempt(step)?.number ?? 1;
    const name = `${attempt} ${step.name}`;
    if (parts?.name !== name) parts = { name, view: partsView(model.run.id, step.name, attempt) };
    return parts.view;
  }

  function render() {
    const query = currentQuery();
    const choices = TABS.filter(([value]) => value !== "parts" || model.withParts.length);
    const tab = choices.find(([value]) => value === query.tab)?.[0] ?? "";
    const steps = tab === "parts" ? model.withParts : model.run.steps;
    const step = steps.find(({ name }) => name === query.step) ?? model.mostTelling(steps);
    const hasPanel = tab !== "definition" && tab !== "parts";
    document.title = `${capitalised(model.run.state)}: ${model.run.target} ${shortId(model.run.id)} · DataTask`;
    element.dataset.tab = tab || "graph";
    patch(
      element,
      runHeader(model),
      tabs(choices, tab, { state: null, search: null }),
      tab === "" && graph.element,
      tab === "timeline" && showTimeline(model, step),
      (tab === "logs" || tab === "parts") && stepPicker(steps, step),
      tab === "parts" && partsOf(step).element,
      tab === "definition" && (definition ??= definitionView(model.plan)),
      hasPanel && panel.element,
    );
    if (tab === "parts") partsOf(step).show(model);
    if (tab === "" || graph.names())
      graph.show({
        identity: id,
        drawing: () => get(`runs/${id}/graph`),
        look: lookInRun(model),
        selected: step["instance-of"] ?? step.name,
        isChosen: Boolean(query.step),
        instead: h("a", { class: "button", href: here({ tab: "timeline" }) }, "List the steps on the timeline"),
      });
    if (place !== `${tab} ${step.name}`) revealChosenRow(element);
    place = `${tab} ${step.name}`;
    if (hasPanel) panel.show(model, step);
    else panel.close();
  }

  /** @param {import("../types.js").RunEvent} event */
  function concerns({ run, type, target }) {
    const endedLately = Date.now() - Date.parse(model?.run["finished-at"] ?? "") < ENDED_POLL_MS;
    const mayFollow = type === "run-created" && (target === model?.run.target || endedLately);
    const isEffect = type === "run-finished" && model?.effects.some((effect) => effect.id === run);
    if (mayFollow || isEffect) freshUntil = 0;
    return mayFollow || isEffect || run.startsWith(id);
  }

  return { element, load, render, concerns, close: panel.close };
}
