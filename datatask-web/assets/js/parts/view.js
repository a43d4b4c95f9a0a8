// A step opened into its parts: their list, their graph, and the chosen one.

import { get, messageOf } from "../api.js";
import { h, patch, uniqueKey } from "../dom.js";
import { at, capitalised } from "../format.js";
import { graphView } from "../graph/graph.js";
import { paced } from "../live.js";
import { empty, notice } from "../ui/notices.js";
import { badge, facts, metrics, stateLinks } from "../ui/widgets.js";
import { currentQuery, here } from "../urls.js";
import { partList } from "./list.js";
import { Parts, partCaption, partDuration, partName } from "./model.js";

/** @typedef {import("../types.js").Part} Part */

/** @param {string} run @param {string} step @param {number} attempt */
export function partsView(run, step, attempt) {
  const element = h("div", { class: "parts", key: uniqueKey() });
  const [list, graph] = [partList(), graphView("part")];
  /** @type {Parts | undefined} */
  let parts;
  let error = "";
  /** A large graph is drawn around this part. @type {string | undefined} */
  let centre;
  /** @type {unknown} */
  let loadedFor;

  const load = paced(async () => {
    try {
      parts = new Parts(await get(`runs/${run}/parts`, { step, attempt }));
      error = "";
    } catch (failure) {
      error = capitalised(messageOf(failure));
    }
    render();
  });

  /** @param {string} part */
  const urlOf = (part) => here({ step, part });

  function render() {
    const asked = currentQuery().part;
    const chosen = parts?.byId.get(asked ?? "") ?? parts?.urgentFirst[0];
    if (!parts || !chosen) return patch(element, placeholder(Boolean(parts), error));
    const { byId } = parts;
    patch(
      element,
      error && notice("warning", `${error} What is shown may be out of date.`),
      list(parts, chosen, urlOf),
      graph.element,
      details(parts, chosen, urlOf),
    );
    if (!centre || graph.names()?.has(chosen.id) === false) centre = chosen.id;
    graph.show({
      identity: `${parts.size} ${centre}`,
      drawing: () => get(`runs/${run}/parts/graph`, { step, attempt, around: centre }),
      selected: chosen.id,
      isChosen: Boolean(asked),
      of: byId.size,
      look(id) {
        const part = byId.get(id);
        const known = part && { state: part.state, label: partName(part), caption: partCaption(part) };
        return { state: "pending", caption: "", ...known, href: urlOf(id) };
      },
    });
  }

  /** @param {unknown} status The parts are fetched again whenever this is another object. */
  function show(status) {
    if (status !== loadedFor) load();
    loadedFor = status;
    render();
  }

  return { element, show };
}

/** @param {boolean} isLoaded @param {string} error */
function placeholder(isLoaded, error) {
  if (error) return empty("alert", "The parts cannot be shown", error);
  if (!isLoaded) return h("p", { class: "loading" }, "Loading…");
  return empty("stack", "No parts", "This attempt has reported none.");
}

/** @param {Parts} parts @param {Part} part @param {(id: string) => string} urlOf */
function details(parts, part, urlOf) {
  const links = (/** @type {Part[]} */ others) =>
    stateLinks(others, (other) => ({ state: other.state, text: partName(other), href: urlOf(other.id) }));
  return h(
    "section",
    { class: "card part", key: `part ${part.id}`, "aria-label": "Part" },
    h("header", {}, h("h2", {}, part.id), badge(part.state), part.kept && badge("kept", "Kept from before")),
    part.message && h("pre", { class: "explanation", "data-state": part.state, tabindex: 0 }, part.message),
    facts([
      ["Kind", part.kind],
      ["Started", part["started-at"] && at(part["started-at"])],
      ["Duration", partDuration(part)],
      ["Metrics", metrics(part.metrics)],
      ["After", links(parts.parents(part))],
      ["Before", links(parts.children(part))],
    ]),
  );
}
