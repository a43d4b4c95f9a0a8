// One dataset: how fresh it is, its lineage and its updates.

import { get } from "../api.js";
import { dataTime, freshnessBadge, producerLink, staleTime } from "../datasets/freshness.js";
import { lineageView } from "../datasets/lineage.js";
import { h, patch } from "../dom.js";
import { ago, at } from "../format.js";
import { isOfDatasets } from "../live.js";
import { empty } from "../ui/notices.js";
import { crumbs, facts, metrics, panel, table } from "../ui/widgets.js";

/** @typedef {import("../types.js").DatasetUpdate} DatasetUpdate */

const MAX_UPDATES = 50;

/** @param {string} name @returns {import("../types.js").Page} */
export function datasetPage(name) {
  const element = h("div", { class: "page" });
  const lineage = lineageView(name);
  /** None for a source, which no run updates. @type {import("../types.js").Dataset | undefined} */
  let dataset;
  /** @type {DatasetUpdate[]} */
  let updates = [];

  async function load() {
    [updates] = await Promise.all([get("datasets/history", { name, limit: MAX_UPDATES }), lineage.load()]);
    dataset = lineage.dataset();
  }

  function render() {
    document.title = `${name} · DataTask`;
    patch(
      element,
      h(
        "header",
        {},
        crumbs("datasets", "Datasets"),
        h("div", { class: "title" }, h("h1", {}, name), dataset && freshnessBadge(dataset)),
      ),
      dataset &&
        facts([
          ["Updated", ago(dataset["updated-at"])],
          ["Data of", dataTime(dataset)],
          ["Freshness", staleTime(dataset)],
          ["By", producerLink(dataset)],
          ["Environment", dataset.environment],
          ["Metrics", metrics(dataset.metrics)],
        ]),
      lineage.elements(),
      panel(
        "Latest updates",
        updates.length
          ? table([["Data of"], ["Updated", "optional"], ["By"], ["Metrics", "roomy"]], updates.map(row))
          : empty("dataset", "Never updated", "No run has reported it."),
      ),
    );
    lineage.show();
  }

  return { element, load, render, concerns: isOfDatasets };
}

/** @param {DatasetUpdate} update */
const row = (update) =>
  h(
    "tr",
    {},
    h("td", {}, at(update["scheduled-time"])),
    h("td", { class: "optional quiet" }, at(update["updated-at"])),
    h("td", {}, producerLink(update)),
    h("td", { class: "roomy" }, metrics(update.metrics)),
  );
