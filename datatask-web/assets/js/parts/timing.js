// When a schedule fires.

import { h } from "../dom.js";
import { ago } from "../format.js";
import { icon } from "./icons.js";

/** @param {import("../types.js").Timing} timing */
export const crontab = ({ schedule, timezone }) =>
  h("span", {}, h("code", { class: "chip" }, schedule), " ", h("span", { class: "quiet" }, timezone));

/** @param {import("../types.js").Schedule | undefined} schedule None if no engine has stored it. */
export function nextTick(schedule) {
  if (!schedule) return h("span", { title: "No engine that fires schedules has seen it yet" }, "Not active");
  if (schedule.paused) return h("span", { class: "badge", "data-state": "warning" }, icon("pause"), "Paused");
  if (schedule.problem)
    return h("span", { class: "badge", "data-state": "failed", title: schedule.problem }, icon("alert"), "Broken");
  return schedule["next-tick"] ? h("span", { class: "unbroken" }, "Next ", ago(schedule["next-tick"])) : "Never again";
}
