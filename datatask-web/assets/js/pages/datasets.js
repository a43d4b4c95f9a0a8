// Every dataset, in a list or as one graph.

import { get } from "../api.js";
import { dataTime, freshness, freshnessBadge, producerLink, staleTime } from "../datasets/freshness.js";
import { lineageView } from "../datasets/lineage.js";
import { h, patch } from "../dom.js";
import { ago } from "../format.js";
import { isOfDatasets } from "../live.js";
import { tally, urgentFirst } from "../states.js";
import { empty } from "../ui/notices.js";
import { searchedTable } from "../ui/searched-table.js";
import { queryField, stateFilter, tabs } from "../ui/widgets.js";
import { currentQuery, datasetUrl } from "../urls.js";

/** @typedef {import("../types.js").Dataset & {state: string}} Dataset */

/** @type {[string, string?][]} */
const COLUMNS = [["Dataset"], ["Freshness"], ["Updated", "roomy"], ["Data of", "optional"], ["By", "optional"]];
/** @type {[string, string][]} */
const TABS = [
  ["", "List"],
  ["lineage", "Lineage"],
];

const chosenTab = () => (currentQuery().tab === "lineage" ? "lineage" : "");

/** @returns {import("../types.js").Page} */
export function datasetsPage() {
  const element = h("div", { class: "page datasets" });
  const searchField = queryField("search", "Search by name or producer", "from");
  const lineage = lineageView();
  /** @type {Dataset[]} */
  let datasets = [];

  async function load() {
    /** @type {[import("../types.js").Dataset[], unknown]} */
    const [listed] = await Promise.all([get("datasets"), chosenTab() && lineage.load()]);
    datasets = urgentFirst(listed.map((dataset) => ({ ...dataset, state: freshness(dataset) })));
  }

  function list() {
    const { state } = currentQuery();
    return [
      h("div", { class: "toolbar", key: "toolbar" }, stateFilter(tally(datasets), "from"), searchField()),
      searchedTable(
        datasets.filter((dataset) => !state || dataset.state === state),
        { columns: COLUMNS, row, text: ({ name, target }) => `${name}\n${target}` },
      ),
    ];
  }

  function render() {
    const advice = "Give a task or a step “produces”. Its datasets appear here when it first succeeds.";
    document.title = "Datasets · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Datasets")),
      datasets.length
        ? [tabs(TABS, chosenTab()), chosenTab() ? lineage.elements() : list()]
        : h("div", { class: "card" }, empty("dataset", "No datasets yet", advice)),
    );
    lineage.show();
  }

  return { element, load, render, concerns: isOfDatasets, loadsFor: chosenTab };
}

/** @param {Dataset} dataset */
const row = (dataset) =>
  h(
    "tr",
    { key: `${dataset.name} ${dataset.environment}` },
    h(
      "td",
      {},
      h("a", { class: "name", href: datasetUrl(dataset.name) }, dataset.name),
      dataset.environment && [" ", h("code", { class: "chip" }, dataset.environment)],
      h("p", { class: "quiet cramped" }, "Updated ", ago(dataset["updated-at"])),
    ),
    h(
      "td",
      {},
      h("div", { class: "last-run" }, freshnessBadge(dataset), h("span", { class: "quiet roomy" }, staleTime(dataset))),
    ),
    h("td", { class: "roomy unbroken" }, ago(dataset["updated-at"])),
    h("td", { class: "optional quiet" }, dataTime(dataset)),
    h("td", { class: "optional" }, producerLink(dataset)),
  );
