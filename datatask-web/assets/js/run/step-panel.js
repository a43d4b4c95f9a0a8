// One step of a run: what happened to it, beside its log.

import { mayDecide } from "../api.js";
import { h, patch, uniqueKey } from "../dom.js";
import { at, capitalised, count, elapsed } from "../format.js";
import { logView } from "../logs/view.js";
import { tallyOf, urgentFirst } from "../states.js";
import { decisionButtons, retryButton } from "../ui/actions.js";
import { empty } from "../ui/notices.js";
import { badge, stateLinks, stateMark, tallyLinks } from "../ui/widgets.js";
import { currentQuery, datasetUrl, here, runUrl, targetUrl } from "../urls.js";
import { attemptDuration, attemptResult, attemptState, chosenAttempt, stepUrl } from "./model.js";

/** @typedef {import("./model.js").RunModel} RunModel */
/** @typedef {import("../types.js").Step} Step */
/** @typedef {import("../types.js").Attempt} Attempt */
/** @typedef {import("../dom.js").Child} Child */

const MAX_LISTED = 200;

export function stepPanel() {
  const element = h("section", { class: "card step-panel", key: uniqueKey(), "aria-label": "Step" });
  /** @type {{name: string, view: ReturnType<typeof logView>} | undefined} */
  let log;

  function close() {
    log?.view.close();
    log = undefined;
  }

  /** @param {RunModel} model @param {Step} step */
  function show(model, step) {
    // Once someone is reading it, the panel no longer moves on with the run.
    const pin = () => void (currentQuery().step || history.replaceState(null, "", here({ step: step.name })));
    element.onpointerdown = element.onkeydown = element.onwheel = pin;
    const attempt = chosenAttempt(step);
    const name = attempt && model.runsJob(step) ? `${attempt.number} ${step.name}` : undefined;
    if (log?.name !== name) close();
    if (attempt && name) log ??= { name, view: logView(model.run.id, step.name, attempt.number) };
    patch(
      element,
      h("div", { class: "details", key: `details ${step.name}` }, details(model, step, attempt)),
      log?.view.element ?? withoutLog(model, step),
    );
    log?.view.show(!attempt?.["finished-at"]);
  }

  return { element, show, close };
}

/** @param {string} title @param {Child} content */
const section = (title, content) => content && h("div", { key: title }, h("h3", {}, title), content);

/** @param {RunModel} model @param {Step} step @param {Attempt | undefined} shown */
function details(model, step, shown) {
  const parent = step["instance-of"];
  const planned = model.planOf(step);
  const groups = (step.decidable && planned?.approval?.groups) || [];
  const explanation = capitalised(step.explanation ?? "") + (groups.length ? ` (for ${groups.join(", ")})` : "");
  const awaited = planned?.wait?.dataset;
  const outputs = Object.entries(step.outputs);
  const links = (/** @type {string[]} */ names) =>
    stateLinks(names, (name) => ({ text: name, href: stepUrl(name), state: model.steps.get(name)?.state }));
  return [
    h("header", { key: "name" }, h("h2", {}, step.name), badge(step.state)),
    explanation &&
      h("p", { class: "explanation", key: "why", "data-state": step.waiting ? "warning" : step.state }, explanation),
    step.decidable &&
      mayDecide(planned?.approval?.groups) &&
      h("div", { class: "buttons", key: "decide" }, decisionButtons(model.run.id, step.name, step.waiting)),
    step.parts && partsSummary(step.name, step.parts),
    section(
      "Attempts",
      step.attempts.length > 0 &&
        h(
          "ol",
          { class: "attempts" },
          step.attempts.slice(-MAX_LISTED).map((attempt) =>
            h(
              "li",
              {},
              h(
                "a",
                {
                  href: here({ step: step.name, attempt: attempt.number, line: null }),
                  "aria-current": attempt === shown && "true",
                },
                stateMark(attemptState(attempt)),
                h("span", {}, `${attempt.number}. ${attemptResult(attempt)}`),
                h("span", { class: "quiet" }, attemptDuration(attempt)),
              ),
            ),
          ),
        ),
    ),
    section(`Attempt ${shown?.number}`, shown !== step.attempts.at(-1) && shown?.message && h("p", {}, shown.message)),
    section("Started", shown && started(shown)),
    section(
      "Outputs",
      outputs.length > 0 &&
        h(
          "dl",
          { class: "outputs" },
          outputs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
        ),
    ),
    section("Item", parent && h("code", {}, itemText(step))),
    section("Instance of", parent && links([parent])),
    section("Task", planned?.task && h("a", { href: targetUrl(planned.task) }, planned.task)),
    section("Pipeline", planned?.pipeline && h("a", { href: targetUrl(planned.pipeline) }, planned.pipeline)),
    section("Waits for", planned?.wait?.run && h("a", { href: targetUrl(planned.wait.run) }, planned.wait.run)),
    section("Waits for the dataset", awaited && h("a", { href: datasetUrl(awaited) }, awaited)),
    section("After", links(parent ? [] : model.dependencies(step.name))),
    section(
      "Runs",
      planned &&
        { always: "Whether or not a step before it fails", failure: "Only if a step before it fails" }[
          planned["run-if"]
        ],
    ),
    model.hasEnded && model.plan["from-catalog"] && step.state === "succeeded" && retryButton(model.run, step.name),
  ];
}

/** @param {string} step @param {Record<string, number>} counts */
function partsSummary(step, counts) {
  const partsUrl = (/** @type {string} */ state) => here({ tab: "parts", step, state, attempt: null, part: null });
  return h(
    "div",
    { class: "parts-summary", key: "parts" },
    tallyLinks(tallyOf(counts), partsUrl),
    h("a", { class: "button", href: partsUrl("") }, "Open its parts"),
  );
}

/** @param {Attempt} attempt */
function started({ "launched-at": launched, "started-at": start }) {
  const isSlow = launched && start && Date.parse(start) - Date.parse(launched) >= 1000;
  return start && [at(start), isSlow && h("p", { class: "quiet" }, `It took ${elapsed(launched, start)} to start`)];
}

/** @param {Step} step */
const itemText = ({ item }) => (typeof item === "string" ? item : JSON.stringify(item ?? null));

/** @param {RunModel} model @param {Step} step */
function withoutLog(model, step) {
  const instances = model.instances.get(step.name) ?? [];
  const earlier = model.run["retry-of"];
  if (step.child) {
    const link = h("a", { class: "button", href: runUrl(step.child) }, "Open the child run");
    return empty("pipeline", "It runs a pipeline", "The steps and their logs are in its child run.", link);
  }
  if (step.attempts.length && !model.runsJob(step))
    return empty(step.state, step.waiting ? "Waiting" : "No log", "This step runs no job, so it has no log.");
  if (step.kept && earlier && !instances.length) {
    const link = h("a", { class: "button", href: runUrl(earlier, { step: step.name }) }, "Open the earlier run");
    return empty("succeeded", "It ran earlier", "Its log is in the run that this one retries.", link);
  }
  if (!instances.length)
    return empty(
      step.state,
      "No log",
      step.state === "pending" ? "This step has not started." : "This step did not run.",
    );
  return h(
    "div",
    { class: "instances", key: "instances" },
    h(
      "h3",
      {},
      count(instances.length, "instance"),
      instances.length > MAX_LISTED && `; the timeline has those after these ${MAX_LISTED}`,
    ),
    h(
      "ul",
      {},
      urgentFirst(instances)
        .slice(0, MAX_LISTED)
        .map((instance) =>
          h(
            "li",
            { key: instance.name },
            h(
              "a",
              { href: stepUrl(instance.name), "data-state": instance.state },
              stateMark(instance.state),
              h("span", {}, instance.name, " ", h("code", { class: "quiet" }, itemText(instance))),
              h("small", { class: "quiet" }, model.caption(instance)),
            ),
          ),
        ),
    ),
  );
}
