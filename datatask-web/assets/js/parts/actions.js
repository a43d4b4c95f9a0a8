// The buttons that change something. A read-only server shows none.

import { get, messageOf, newKey, post, server } from "../api.js";
import { announce, h } from "../dom.js";
import { capitalised, isForOwnTime, shortId } from "../format.js";
import { go, runUrl } from "../urls.js";
import { openDialog, showMessage } from "./dialog.js";
import { icon } from "./icons.js";

/** @typedef {import("../types.js").Outline} Outline */
/** @typedef {import("../types.js").RunSummary} RunSummary */

let isBusy = false;

/**
 * @param {string} symbol @param {string} text @param {() => unknown} action
 * @param {{label?: string, isPrimary?: boolean, key?: string}} [options]
 */
function button(symbol, text, action, { label, isPrimary, key = text } = {}) {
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
  return !server["read-only"] && h("button", attributes, icon(symbol), text);
}

const changed = () => dispatchEvent(new Event("datatask-changed"));

/** @param {Outline} outline @param {boolean} [isPrimary] */
export const startButton = (outline, isPrimary) =>
  ["pipeline", "job"].includes(outline.kind) &&
  button("play", "Run", () => askParams(outline), { label: `Run ${outline.target}`, isPrimary });

/** @param {RunSummary} run */
export const runAgainButton = (run) =>
  button("play", "Run again", async () => askParams(await get("plan", { target: run.target }), run));

/** @param {Outline} outline @param {RunSummary} [again] The run to repeat. */
function askParams({ target, params, description, schedule }, again) {
  const key = newKey();
  const earlier = again?.params ?? {};
  const time = h("input", {
    name: "scheduled-time",
    placeholder: "Now, or a time such as 2027-01-31T06:00:00Z",
    autocomplete: "off",
    spellcheck: "false",
  });
  time.value = again && isForOwnTime(again) ? again["scheduled-time"] : "";
  const fields = Object.entries(params).map(([name, fallback]) => {
    const value = Object.hasOwn(earlier, name) ? earlier[name] : (fallback ?? "");
    const input = h(value.includes("\n") ? "textarea" : "input", {
      name: `param-${name}`,
      required: fallback === null,
      autocomplete: "off",
      spellcheck: "false",
    });
    input.value = value;
    return { name, fallback, input };
  });
  openDialog({
    title: again?.only ? `Run the step ${again.only} of ${target}` : `Run ${target}`,
    action: "Start run",
    body: [
      h("p", { class: "quiet" }, description ?? (fields.length ? "Choose its params." : "It takes no params.")),
      fields.map(({ name, fallback, input }) =>
        h(
          "label",
          { class: "field" },
          h("span", {}, name, fallback === null && h("small", { class: "quiet" }, " required")),
          input,
        ),
      ),
      Boolean(schedule || time.value) && h("label", { class: "field" }, h("span", {}, "Scheduled for"), time),
    ],
    async submit() {
      // A default may hold a `${{ }}`, whereas a value that is sent is literal.
      const edited = fields.filter(({ fallback, input }) => input.value !== fallback);
      const params = Object.fromEntries(edited.map(({ name, input }) => [name, input.value]));
      const request = { target, params, only: again?.only, "scheduled-time": time.value.trim() || undefined };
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
  button(
    "retry",
    from ? "Retry from here" : "Retry",
    async () => {
      go(runUrl((await post(`runs/${run.id}/retry`, { from }, newKey())).id));
    },
    { isPrimary: !from && !run.retries },
  );

/** @param {RunSummary} run */
export const cancelButton = (run) =>
  button("cancelled", "Cancel", () => {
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

/** @param {RunSummary} run @param {import("../types.js").Step} step */
export const decisionButtons = (run, step) => [
  button("succeeded", "Approve", () => askToDecide(run, step, "approve"), { isPrimary: true }),
  button("failed", "Reject", () => askToDecide(run, step, "reject")),
];

/** @param {RunSummary} run @param {import("../types.js").Step} step @param {"approve" | "reject"} decision */
function askToDecide(run, step, decision) {
  const comment = h("input", { name: "comment", autocomplete: "off" });
  openDialog({
    title: `${capitalised(decision)} ${step.name}?`,
    action: `${capitalised(decision)} the step`,
    isDangerous: decision === "reject",
    body: [
      h("p", { class: "quiet" }, capitalised(step.waiting ?? "")),
      h("label", { class: "field" }, h("span", {}, "Comment", h("small", { class: "quiet" }, " optional")), comment),
    ],
    async submit() {
      await post(`runs/${run.id}/decide`, { step: step.name, decision, comment: comment.value });
      changed();
    },
  });
}

/** @param {string} id That of a run with no engine. */
export const abandonButton = (id) =>
  button("cancelled", "Abandon", () => askToAbandon(id), { label: `Abandon run ${shortId(id)}` });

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

/** @param {import("../types.js").Schedule} schedule */
export function pauseButton({ id, paused }) {
  const [symbol, text] = paused ? ["play", "Resume"] : ["pause", "Pause"];
  async function toggle() {
    await post(`schedules/${text.toLowerCase()}`, { id });
    announce(`The schedule ${id} is ${paused ? "active" : "paused"}.`);
    changed();
  }
  return button(symbol, text, toggle, { label: `${text} the schedule ${id}`, key: `schedule ${id}` });
}
