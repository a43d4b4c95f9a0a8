// The top of a run's page.

import { h } from "../dom.js";
import { at, capitalised, elapsed, isForOwnTime, shortId } from "../format.js";
import { tally } from "../states.js";
import { abandonButton, cancelButton, retryButton, runAgainButton } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { notice } from "../ui/notices.js";
import { badge, chips, crumbs, facts, stateLinks, tallyLinks } from "../ui/widgets.js";
import { datasetUrl, here, runUrl, targetUrl } from "../urls.js";

/** @param {string} id @param {string} [step] */
const runLink = (id, step) => h("a", { href: runUrl(id, { step }) }, h("code", {}, shortId(id)));

/** @param {import("../types.js").Cause} cause */
const causeLink = ({ run, target, step }) =>
  h("a", { href: runUrl(run, { step }) }, `${target} `, h("code", {}, shortId(run)));

/** @param {import("./model.js").RunModel} model */
export function runHeader({ run, plan, hasEnded, declared, effects }) {
  const { "triggered-by": cause, "retry-of": retried } = run;
  const { "triggered-by": _, ...labels } = run.labels;
  const revisions = Object.entries(run.revisions ?? {}).map(([name, commit]) => [name, commit.slice(0, 10)]);
  return h(
    "div",
    { class: "stack", key: "header" },
    h(
      "header",
      { class: "heading" },
      h(
        "div",
        {},
        crumbs("runs", "Runs", h("code", {}, run.id)),
        h(
          "div",
          { class: "title" },
          h("h1", {}, plan["from-catalog"] ? h("a", { href: targetUrl(run.target) }, run.target) : run.target),
          badge(run.state),
        ),
      ),
      h(
        "div",
        { class: "buttons" },
        !hasEnded && cancelButton(run),
        // Unless it is queued, a run waits only for an engine.
        run.waiting && run.state !== "queued" && abandonButton(run.id),
        hasEnded && plan["from-catalog"] && [runAgainButton(run), run.state !== "succeeded" && retryButton(run)],
      ),
    ),
    facts([
      ["Trigger", retried ? ["Retry of ", runLink(retried)] : capitalised(run.trigger)],
      ["Triggered by", cause && causeLink(cause)],
      ["On update of", stateLinks(cause?.datasets ?? [], (name) => ({ text: name, href: datasetUrl(name) }))],
      ["Started by", run["started-by"]],
      ["Cancelled by", run["cancelled-by"]],
      ["Parent", run.parent && [runLink(run.parent, run["parent-step"]), `, step ${run["parent-step"]}`]],
      ["Retried by", run.retries?.map((id, index) => [index > 0 && ", ", runLink(id)])],
      [run.executors?.length === 1 ? "Executor" : "Executors", run.executors?.join(", ")],
      ["Scheduled for", isForOwnTime(run) && at(run["scheduled-time"])],
      ["Only", run.only],
      ["Started", run["started-at"] && at(run["started-at"])],
      ["Duration", elapsed(run["started-at"], run["finished-at"])],
      ["Steps", tallyLinks(tally(declared), (state) => here({ tab: "timeline", state }))],
      ["It triggered", stateLinks(effects, ({ id, target, state }) => ({ text: target, href: runUrl(id), state }))],
      ["Params", chips(run.params)],
      ["Labels", chips(labels)],
      ["Revisions", chips(Object.fromEntries(revisions))],
    ]),
    run.waiting && notice("warning", capitalised(run.waiting)),
    run.message && notice(run.state === "failed" ? "failed" : "warning", capitalised(run.message)),
    run.warnings.length > 0 &&
      h(
        "p",
        { class: "remarks quiet", tabindex: 0 },
        run.warnings.map((warning) => h("span", {}, icon("alert"), capitalised(warning))),
      ),
  );
}
