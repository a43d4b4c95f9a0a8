// Chooses a step where neither the graph nor the timeline is there to click on.

import { h } from "../dom.js";
import { go } from "../urls.js";
import { stepUrl } from "./model.js";

/** @typedef {import("../types.js").Step} Step */

const NEARBY = 250;

/** Of very many, it lists those around the chosen one. @param {Step[]} steps @param {Step} chosen */
export function stepPicker(steps, chosen) {
  const first = Math.max(0, steps.indexOf(chosen) - NEARBY);
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    go(stepUrl(target.value), { replace: true });
  const options = steps.slice(first, first + 2 * NEARBY).map((step) =>
    // The chosen option is a new element, since the attribute does not move one that was ever picked.
    h(
      "option",
      { key: `${step === chosen} ${step.name}`, value: step.name, selected: step === chosen },
      `${step.name} (${step.state})`,
    ),
  );
  return (
    steps.length > 1 && h("label", { class: "picker quiet", key: "picker" }, "Step", h("select", { onchange }, options))
  );
}
