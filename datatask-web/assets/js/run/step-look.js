// How a step is shown in a graph: in a run, or as it is planned.

import { tally, tallyOf } from "../states.js";
import { stepUrl } from "./model.js";

/** @typedef {import("../graph/graph.js").Look} Look */

/** @param {import("./model.js").RunModel} model @returns {(name: string) => Look} */
export const lookInRun = (model) => (name) => {
  const step = model.steps.get(name);
  const instances = model.instances.get(name);
  return {
    state: step?.state ?? "pending",
    caption: step ? model.caption(step) : "",
    href: stepUrl(name),
    isStack: Boolean(instances),
    shares: instances ? tally(instances) : tallyOf(step?.parts ?? {}),
  };
};

/** @param {import("../types.js").Plan} plan @returns {(name: string) => Look} */
export function lookInPlan(plan) {
  const steps = new Map(plan.steps.map((step) => [step.name, step]));
  return (name) => {
    const step = steps.get(name);
    return {
      state: "planned",
      symbol: step?.["for-each"] ? "stack" : "job",
      caption: step ? plannedCaption(step) : "",
      href: stepUrl(name),
      isStack: step?.["for-each"],
    };
  };
}

/** @param {import("../types.js").PlannedStep} step */
function plannedCaption({ task, wait, pipeline, approval, "run-if": runIf, "for-each": isForEach }) {
  const condition = { always: "Always", failure: "On failure" }[runIf];
  const waiting = wait && `Wait ${wait.until ? "until a time" : `for ${wait.run ?? wait.dataset ?? wait.for}`}`;
  const work = task || waiting || (pipeline && `Pipeline ${pipeline}`) || (approval && "Approval");
  return [isForEach && "For each", condition, work].filter(Boolean).join(" · ") || "Inline task";
}
