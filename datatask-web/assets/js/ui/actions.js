// The buttons that change something. Each is shown only to those who may use it.

import { get, may, messageOf, newKey, post } from "../api.js";
import { announce, h } from "../dom.js";
import { capitalised, isForOwnTime, shortId } from "../format.js";
import { go, runUrl } from "../urls.js";
import { field, openDialog, paramFields, showMessage } from "./dialog.js";
import { icon } from "./icons.js";

/** @typedef {import("../types.js").Outline} Outline */
/** @typedef {import("../types.js").RunSummary} RunSummary */

let isBusy = false;

/**
 * @param {string} symbol @param {string} text @param {() => unknown} action
 * @param {{label?: string, isPrimary?: boolean, key?: string, role?: import("../types.js").Role}} [options]
 */
export function actionButton(symbol, text, action, { label, isPrimary, key = text, role = "operator" } = {}) {
  async function onclick() {
    if (isBusy) return;
    isBusy = true;
    try {
      await action();
    } catch (error) {
      showMessage(`${text} failed`, "failed", messageOf(error));
    }
    isBusy = false;
  }
  const attributes = { class: isPrimary ? "button primary" : "button", key, "aria-label": label, onclick };
  return may(role) && h("button", attributes, icon(symbol), text);
}

/** Has the page and the faults loaded again. */
export const changed = () => dispatchEvent(new Event("datatask-changed"));

/** @param {Outline} outline @param {boolean} [isPrimary] */
export const startButton = (outline, isPrimary) =>
  ["pipeline", "job"].includes(outline.kind) &&
  actionButton("play", "Run", () => askParams(outline), { label: `Run ${outline.target}`, isPrimary });

/** @param {RunSummary} run */
export const runAgainButton = (run) =>
  actionButton("play", "Run again", async () => askParams(await get("plan", { target: run.target }), run));

/** @param {Outline} outline @param {RunSummary} [again] The run to repeat. */
function askParams({ target, params, description, schedule }, again) {
  const key = newKey();
  const time = h("input", {
    name: "scheduled-time",
    placeholder: "Now, or a time such as 2027-01-31T06:00:00Z",
    autocomplete: "off",
    spellcheck: "false",
  });
  time.value = again && isForOwnTime(again) ? again["scheduled-time"] : "";
  const { fields, edited } = paramFields(params, again?.params);
  openDialog({
    title: again?.only ? `Run the step ${again.only} of ${target}` : `Run ${target}`,
    action: "Start run",
    body: [
      h("p", { class: "quiet" }, description ?? (fields.length ? "Choose its params." : "It takes no params.")),
      fields,
      Boolean(schedule || time.value) && field("Scheduled for", time),
    ],
    async submit() {
      const request = { target, params: edited(), only: again?.only, "scheduled-time": time.value.trim() || undefined };
      go(runUrl((await post("runs", request, key)).id));
    },
  });
}

/**
 * A child has none, since it is retried through its parent.
 * @param {import("../types.js").Run} run @param {string} [from] A step to run again even if it succeeded.
 */
export const retryButton = (run, from) =>
  !run.parent &&
  actionButton(
    "retry",
    from ? "Retry from here" : "Retry",
    async () => {
      go(runUrl((await post(`runs/${run.id}/retry`, { from }, newKey())).id));
    },
    { isPrimary: !from && !run.retries },
  );

/** @param {RunSummary} run */
export const cancelButton = (run) =>
  actionButton("cancelled", "Cancel", () => {
    const force = h("input", { type: "checkbox", name: "force" });
    openDialog({
      title: `Cancel run ${shortId(run.id)}?`,
      action: "Cancel the run",
      isDangerous: true,
      body: [
        h("p", { class: "quiet" }, "Its steps are asked to stop. Clean-up steps that always run still do."),
        h("label", { class: "check" }, force, "Force: kill every step at once, clean-up included"),
      ],
      async submit() {
        await post(`runs/${run.id}/cancel`, { force: force.checked });
        changed();
      },
    });
  });

/** @param {string} run @param {string} step @param {?string} [question] */
export const decisionButtons = (run, step, question) => [
  actionButton("succeeded", "Approve", () => askToDecide(run, step, question, "approve"), { isPrimary: true }),
  actionButton("failed", "Reject", () => askToDecide(run, step, question, "reject")),
];

/** @param {string} run @param {string} step @param {?string | undefined} question @param {"approve" | "reject"} decision */
function askToDecide(run, step, question, decision) {
  const comment = h("input", { name: "comment", autocomplete: "off" });
  openDialog({
    title: `${capitalised(decision)} ${step}?`,
    action: `${capitalised(decision)} the step`,
    isDangerous: decision === "reject",
    body: [h("p", { class: "quiet" }, capitalised(question ?? "")), field("Comment", comment, "optional")],
    async submit() {
      await post(`runs/${run}/decide`, { step, decision, comment: comment.value });
      changed();
    },
  });
}

/** @param {string} id That of a run with no engine. */
export const abandonButton = (id) =>
  actionButton("cancelled", "Abandon", () => askToAbandon(id), { label: `Abandon run ${shortId(id)}`, role: "admin" });

/** @param {string} id */
function askToAbandon(id) {
  openDialog({
    title: `Abandon run ${shortId(id)}?`,
    action: "Abandon the run",
    isDangerous: true,
    body: h(
      "p",
      { class: "quiet" },
      "It ends as cancelled, and no clean-up step runs. What this server cannot reach may go on running.",
    ),
    async submit() {
      const { warnings } = await post(`runs/${id}/cancel`, { abandon: true });
      changed();
      if (warnings.length) showMessage("The run is abandoned", "warning", warnings.map(capitalised).join("\n"));
    },
  });
}

/** @param {import("../types.js").Starter} starter */
export function pauseButton(starter) {
  const { id, paused } = starter;
  const kind = "triggers" in starter ? "trigger" : "schedule";
  const [symbol, text] = paused ? ["play", "Resume"] : ["pause", "Pause"];
  async function toggle() {
    await post(`${kind}s/${text.toLowerCase()}`, { id });
    announce(`The ${kind} ${id} is ${paused ? "active" : "paused"}.`);
    changed();
  }
  return actionButton(symbol, text, toggle, { label: `${text} the ${kind} ${id}`, key: `schedule ${id}` });
}
