// The first page: is anything wrong?

import { get } from "../api.js";
import { staleTime } from "../datasets/freshness.js";
import { h, patch } from "../dom.js";
import { ago, at, capitalised, count, elapsed, numeral } from "../format.js";
import { isOfDatasets, isOfWholeRun } from "../live.js";
import { backfillProgress } from "../history/backfills.js";
import { decisionButtons } from "../ui/actions.js";
import { faultList, health } from "../ui/health.js";
import { icon } from "../ui/icons.js";
import { notice } from "../ui/notices.js";
import { runLink } from "../ui/runs-table.js";
import { panel, stateMark } from "../ui/widgets.js";
import { datasetUrl, runUrl, targetUrl, url } from "../urls.js";

/** @typedef {import("../types.js").Overview} Overview */
/** @typedef {import("../types.js").RunSummary} RunSummary */
/** @typedef {import("../dom.js").Child} Child */

const LATEST = 8;

/** @returns {import("../types.js").Page} */
export function overviewPage() {
  const element = h("div", { class: "page overview" });
  /** @type {Overview} */
  let overview;
  /** @type {RunSummary[]} */
  let active = [];
  /** @type {RunSummary[]} */
  let ended = [];

  async function load() {
    [overview, active, ended] = await Promise.all([
      get("overview"),
      get("runs", { state: "running,queued", limit: LATEST }),
      get("runs", { state: "succeeded,failed,cancelled", limit: LATEST }),
    ]);
  }

  function render() {
    const { failures, late, stale, approvals, backfills, running, queued, complete } = overview;
    const faults = health.faults ?? [];
    document.title = "Overview · DataTask";
    patch(
      element,
      verdict(overview),
      !complete && notice("warning", "There was too much to look at, so these lists may be missing some entries."),
      h(
        "div",
        { class: "figures", key: "figures" },
        figure("Faults", health.faults?.length, "failed", "alert"),
        figure("Failing", failures.length, "failed", "failed"),
        figure("Late", late.length, "warning", "queued"),
        figure("Stale data", stale.length, "warning", "stale"),
        figure("To approve", approvals.length, "planned", "person"),
        figure("Running", running, "running", "play"),
      ),
      faults.length > 0 && panel("Faults", faultList(faults)),
      list("Failing", failures.map(failure)),
      list("Late", late.map(lateTick)),
      list("Stale data", stale.map(staleDataset)),
      list("To approve", approvals.map(approval)),
      list("Backfills", backfills.map(backfill)),
      h(
        "div",
        { class: "columns", key: "activity" },
        activity(
          "Running",
          active,
          "Nothing is running.",
          queued ? [`${numeral(queued)} queued`, "queued"] : ["See all", "running"],
        ),
        activity("Latest results", ended, "No run has ended yet.", ["See all", ""]),
      ),
    );
  }

  /** An approval begins and ends with its attempt. @param {import("../types.js").RunEvent} event */
  const concerns = (event) =>
    isOfWholeRun(event) ||
    isOfDatasets(event) ||
    event.type === "attempt-waiting" ||
    overview?.approvals.some(({ run }) => run.id === event.run);

  return { element, load, render, concerns };
}

/** It says that all is well only once it knows. @param {Overview} overview */
function verdict({ failures, late, stale, approvals, complete }) {
  const problems = failures.length + late.length + stale.length + (health.faults?.length ?? 0);
  const waiting = approvals.length > 0 && `${count(approvals.length, "step")} to approve.`;
  /** @param {string} state @param {string} title @param {string} text */
  const say = (state, title, text) =>
    h(
      "header",
      { class: "verdict", "data-state": state },
      h("span", { class: "tile" }, icon(state === "failed" ? "alert" : state)),
      h("div", {}, h("h1", {}, title), h("p", { class: "quiet" }, [text, waiting].filter(Boolean).join(" "))),
    );
  if (problems)
    return say("failed", `${count(problems, "problem")} to look at`, "Each leaves this page once it is mended.");
  if (health.faults && complete) return say("succeeded", "All is well", "Nothing is failing, late or stale.");
  const unknown = health.error
    ? `Health cannot be checked: ${health.error}`
    : "The store and the backends are being checked.";
  return say("pending", "No problem found so far", health.faults ? "" : unknown);
}

/** @param {string} title @param {number | undefined} number @param {string} state @param {string} symbol */
function figure(title, number, state, symbol) {
  const onclick = () => document.querySelector(`.panel[aria-label="${title}"]`)?.scrollIntoView({ block: "start" });
  return h(
    number ? "button" : "div",
    { class: "card figure", "data-state": number ? state : "none", onclick: number ? onclick : null },
    h("span", {}, icon(symbol), title),
    h("strong", {}, number === undefined ? "…" : numeral(number)),
  );
}

/** @param {string} title @param {HTMLElement[]} items */
const list = (title, items) => items.length > 0 && panel(title, h("ul", { class: "items" }, items));

/** @param {string} key @param {Child} mark @param {Child} name @param {Child} text @param {Child} aside */
const item = (key, mark, name, text, aside) =>
  h(
    "li",
    { key },
    mark,
    h("div", {}, name, text && h("p", { class: "quiet" }, text)),
    h("div", { class: "aside quiet" }, aside),
  );

/** @param {RunSummary} run */
const failure = (run) =>
  item(
    run.id,
    stateMark("failed"),
    runLink(run),
    ["For ", at(run["scheduled-time"])],
    ago(run["finished-at"] ?? run["created-at"]),
  );

/** @param {Overview["late"][number]} tick */
const lateTick = ({ schedule, target, "scheduled-time": time, due }) =>
  item(
    schedule,
    stateMark("late"),
    h("a", { class: "name", href: url("runs", { target }) }, schedule),
    ["No success for ", at(time)],
    ["Due ", ago(due)],
  );

/** @param {import("../types.js").Dataset} dataset */
const staleDataset = (dataset) =>
  item(
    `${dataset.name} ${dataset.environment}`,
    stateMark("stale"),
    h("a", { class: "name", href: datasetUrl(dataset.name) }, dataset.name),
    [`Updated by ${dataset.target} `, ago(dataset["updated-at"])],
    staleTime(dataset),
  );

/** @param {Overview["approvals"][number]} request */
const approval = ({ run, step, message, groups, since, "may-decide": mayDecide }) =>
  item(
    `${run.id} ${step}`,
    stateMark("approval"),
    h("a", { class: "name", href: runUrl(run.id, { step }) }, `${run.target} · ${step}`),
    [message && `${message} · `, groups.length > 0 && `For ${groups.join(", ")} · `, "Asked ", since && ago(since)],
    mayDecide && decisionButtons(run.id, step, message),
  );

/** @param {import("../types.js").Backfill} backfill */
const backfill = (backfill) =>
  item(
    backfill.id,
    stateMark(backfill.state),
    h("a", { class: "name", href: targetUrl(backfill.target, { tab: "backfills" }) }, backfill.target),
    capitalised(backfill.waiting ?? ""),
    backfillProgress(backfill),
  );

/** @param {string} title @param {RunSummary[]} runs @param {string} none @param {[text: string, state: string]} more */
function activity(title, runs, none, [text, state]) {
  const rows = runs.map((run) => {
    const { id, "started-at": start, "finished-at": end } = run;
    return item(id, stateMark(run.state), runLink(run), null, end ? ago(end) : elapsed(start) || "Queued");
  });
  const content = rows.length ? h("ul", { class: "items" }, rows) : h("p", { class: "quiet none" }, none);
  return panel(title, content, h("a", { href: url("runs", { state }) }, text));
}
