// A run with its plan: what the pages ask about its steps.

import { capitalised, count, elapsed, numeral } from "../format.js";
import { tallyOf, total } from "../states.js";
import { currentQuery, here } from "../urls.js";

/** @typedef {import("../types.js").Step} Step */
/** @typedef {import("../types.js").Attempt} Attempt */

/** @type {Record<string, string>} */
const REASONS = {
  "exit-code": "Failed",
  "out-of-memory": "Out of memory",
  timeout: "Timed out",
  "image-pull": "Image not pulled",
  "cannot-start": "Could not start",
  interrupted: "Interrupted",
  "bad-input": "Bad input",
  "bad-output": "Bad output",
  rejected: "Rejected",
  "child-run": "Child run failed",
  cancelled: "Cancelled",
};

/** @param {string} step */
export const stepUrl = (step) => here({ step, attempt: null, line: null, part: null });

/** The one that the URL names, or else the last. @param {Step} step */
export const chosenAttempt = ({ attempts }) =>
  attempts.find(({ number }) => number === Number(currentQuery().attempt)) ?? attempts.at(-1);

/** @param {Attempt} attempt */
export function attemptState({ reason, "finished-at": end }) {
  if (reason) return reason === "cancelled" ? reason : "failed";
  return end ? "succeeded" : "running";
}

/** In two or three words. @param {Attempt} attempt */
export function attemptResult(attempt) {
  const { reason, "exit-code": code } = attempt;
  if (reason === "exit-code" && code !== null) return `Exit code ${code}`;
  if (reason) return REASONS[reason] ?? reason;
  return attempt["finished-at"] ? "Succeeded" : attempt["started-at"] ? "Running" : "Starting";
}

/** From its start, as the command line counts: the wait for a container is no part of it. @param {Attempt} attempt */
export const attemptDuration = (attempt) => elapsed(attempt["started-at"], attempt["finished-at"]);

export class RunModel {
  /**
   * @param {import("../types.js").Run} run @param {import("../types.js").Plan} plan
   * @param {import("../types.js").RunSummary[]} effects The runs that it triggered.
   */
  constructor(run, plan, effects) {
    this.effects = effects;
    this.run = run;
    this.plan = plan;
    this.hasEnded = !["queued", "running"].includes(run.state);
    this.steps = new Map(run.steps.map((step) => [step.name, step]));
    this.planned = new Map(plan.steps.map((step) => [step.name, step]));
    /** The steps, with `for-each` instances folded away. */
    this.declared = run.steps.filter((step) => !step["instance-of"]);
    this.withParts = run.steps.filter((step) => step.parts);
    /** @type {Map<string, Step[]>} */
    this.instances = new Map(plan.steps.filter((step) => step["for-each"]).map(({ name }) => [name, []]));
    for (const step of run.steps) this.instances.get(step["instance-of"] ?? "")?.push(step);
  }

  /** The step to show until someone picks one. @returns {Step} */
  mostTelling(steps = this.run.steps) {
    const tried = steps.filter((step) => step.attempts.length);
    const first = (/** @type {string} */ state) =>
      tried.find((step) => step.state === state && !step["failure-allowed"]);
    return first("failed") ?? tried.find((step) => step.decidable) ?? first("running") ?? tried.at(-1) ?? steps[0];
  }

  /** When its first attempt was launched and, if it has ended, its last one ended. @param {Step} step @returns {[?string, ?string]} */
  span(step) {
    const attempts = (this.instances.get(step.name) ?? [step]).flatMap(({ attempts }) => attempts);
    const sorted = (/** @type {(?string)[]} */ times) =>
      times.flatMap((time) => time ?? []).sort((a, b) => Date.parse(a) - Date.parse(b));
    const [start] = sorted(attempts.map((attempt) => attempt["launched-at"] ?? attempt["started-at"]));
    const end = sorted(attempts.map((attempt) => attempt["finished-at"])).at(-1);
    return [start ?? null, step.state === "running" ? null : (end ?? null)];
  }

  /** One short line, which always says the state in words. @param {Step} step */
  caption(step) {
    const state = capitalised(step.state);
    const instances = this.instances.get(step.name) ?? [];
    const last = step.attempts.at(-1);
    if (instances.length) {
      const having = (/** @type {string} */ wanted) => instances.filter(({ state }) => state === wanted).length;
      const of = `of ${numeral(instances.length)}`;
      if (having("failed")) return `${numeral(having("failed"))} ${of} failed`;
      return step.state === "succeeded"
        ? `${state} · ${count(instances.length, "item")}`
        : `${state} · ${numeral(having("succeeded"))} ${of} done`;
    }
    if (step.kept) return "Succeeded earlier";
    if (step.waiting) return last?.reason ? "Waiting to retry" : "Waiting";
    if (!last) return ["blocked", "skipped", "cancelled"].includes(step.state) ? `Not run · ${step.state}` : state;
    if (step["failure-allowed"]) return `${state} · allowed`;
    const parts = total(tallyOf(step.parts ?? {}));
    if (step.state === "failed" && step.parts?.failed)
      return `${numeral(step.parts.failed)} of ${count(parts, "part")} failed`;
    if (step.state === "failed")
      return attemptResult(last) === state ? state : `${state} · ${attemptResult(last).toLowerCase()}`;
    return [state, last.number > 1 && `try ${last.number}`, attemptDuration(last)].filter(Boolean).join(" · ");
  }

  /** @param {Step} step */
  planOf(step) {
    return this.planned.get(step["instance-of"] ?? step.name);
  }

  /** Only such a step has logs. @param {Step} step */
  runsJob(step) {
    const planned = this.planOf(step);
    return !(planned?.pipeline || planned?.wait || planned?.approval);
  }

  /** @param {string} name */
  dependencies(name) {
    return this.planned.get(name)?.dependencies ?? [];
  }
}
