// When a schedule or a trigger fires.

import { h } from "../dom.js";
import { ago } from "../format.js";
import { datasetUrl, targetUrl, url } from "../urls.js";
import { badge } from "./widgets.js";

/** @type {Record<string, string>} */
const ENDS = { succeeded: "succeeds", failed: "fails", cancelled: "is cancelled" };

/** @param {import("../types.js").Timing} timing */
export const crontab = ({ schedule, timezone }) =>
  h("span", {}, h("code", { class: "chip" }, schedule), " ", h("span", { class: "quiet" }, timezone));

/** @param {string} name It may end in `*`. */
const patternUrl = (name) => (name.endsWith("*") ? url("datasets", { search: name.slice(0, -1) }) : datasetUrl(name));

/** @param {import("../types.js").Trigger[]} triggers */
export const triggerList = (triggers) =>
  triggers.map(({ run = "", dataset, state }, index) =>
    h(
      "p",
      {},
      index ? "or " : "When ",
      dataset
        ? [h("a", { href: patternUrl(dataset) }, dataset), " is updated"]
        : [h("a", { href: targetUrl(run) }, run), ` ${ENDS[state ?? "succeeded"] ?? "ends"}`],
    ),
  );

/** @param {import("../types.js").Starter | undefined} starter None if no engine has stored it. */
export function nextTick(starter) {
  if (!starter) return h("span", { title: "No engine that fires schedules has seen it yet" }, "Not active");
  const { paused, "paused-by": by, problem } = starter;
  if (paused) return [badge("warning", "Paused", "pause"), by && h("span", { class: "quiet by" }, ` by ${by}`)];
  if (problem) return h("span", { title: problem }, badge("failed", "Broken", "alert"));
  if ("triggers" in starter) return "Next event";
  return starter["next-tick"] ? h("span", { class: "unbroken" }, "Next ", ago(starter["next-tick"])) : "Never again";
}
