// What datasets are made from and what reads them, across pipelines.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capitalised, relative } from "../format.js";
import { graphView } from "../graph/graph.js";
import { icon } from "../ui/icons.js";
import { currentQuery, datasetUrl, here, targetUrl } from "../urls.js";
import { freshness, freshnessBadge, producerLink } from "./freshness.js";

/** @typedef {import("../types.js").LineageNode} LineageNode */

/** @type {Record<string, {symbol: string, caption: string}>} */
const KINDS = {
  source: { symbol: "dataset", caption: "Source" },
  target: { symbol: "pipeline", caption: "Task or pipeline" },
  exposure: { symbol: "chart", caption: "Exposure" },
};

/** @param {string} [name] The dataset whose ancestors and descendants it shows. With none, it shows all. */
export function lineageView(name) {
  const graph = graphView("dataset");
  /** @type {{nodes: Map<string, LineageNode>, total: number, drawing: import("../types.js").Drawing, text: string} | undefined} */
  let loaded;

  async function load() {
    /** @type {import("../types.js").Lineage} */
    const { nodes, total, drawing } = await get("lineage", { name });
    loaded = { nodes: new Map(nodes.map((node) => [node.id, node])), total, drawing, text: JSON.stringify(drawing) };
  }

  const chosen = () => loaded?.nodes.get(currentQuery().node ?? name ?? "");

  function elements() {
    const node = chosen();
    return [graph.element, node && node.id !== name && summary(node)];
  }

  /** Call it once its elements are on the page. */
  function show() {
    if (!loaded) return;
    const { nodes, total, drawing, text } = loaded;
    graph.show({
      identity: text,
      drawing: async () => drawing,
      of: total,
      selected: chosen()?.id,
      isChosen: true,
      look: (id) => ({ state: "planned", caption: "", ...look(nodes.get(id)), href: here({ node: id }) }),
    });
  }

  return { load, elements, show, dataset: () => loaded?.nodes.get(name ?? "")?.dataset ?? undefined };
}

/** @param {LineageNode | undefined} node */
function look(node) {
  if (!node?.dataset) return node && { label: node.name, ...KINDS[node.kind] };
  const state = freshness(node.dataset);
  return { state, label: node.name, caption: `${capitalised(state)} · ${relative(node.dataset["updated-at"])}` };
}

/** @param {LineageNode} node */
function summary({ name, kind, dataset }) {
  const href = kind === "target" ? targetUrl(name) : datasetUrl(name);
  return h(
    "section",
    { class: "card chosen-node", key: "chosen", "aria-label": "Chosen in the graph" },
    h("h2", {}, name),
    dataset
      ? [freshnessBadge(dataset), h("span", { class: "quiet" }, "By ", producerLink(dataset))]
      : h("span", { class: "quiet" }, KINDS[kind]?.caption),
    kind !== "exposure" && h("a", { class: "button", href }, "Open", icon("right")),
  );
}
