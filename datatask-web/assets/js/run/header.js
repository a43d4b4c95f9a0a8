// The top of a run's page.

import { h } from "../dom.js";
import { at, capitalised, elapsed, isForOwnTime, numeral, shortId } from "../format.js";
import { abandonButton, cancelButton, retryButton, runAgainButton } from "../parts/actions.js";
import { icon } from "../parts/icons.js";
import { notice } from "../parts/notices.js";
import { badge, chips, facts } from "../parts/widgets.js";
import { here, runUrl, targetUrl } from "../urls.js";
import { tally } from "./model.js";

/** @param {string} id @param {string} [step] */
const runLink = (id, step) => h("a", { href: runUrl(id, { step }) }, h("code", {}, shortId(id)));

/** @param {import("./model.js").RunModel} model */
export function runHeader({ run, plan, hasEnded, declared }) {
  const listed = (/** @type {Record<string, string>} */ pairs) => Object.keys(pairs).length > 0 && chips(pairs);
  const revisions = Object.entries(run.revisions ?? {}).map(([name, commit]) => [name, commit.slice(0, 10)]);
  const retried = run["retry-of"];
  const counts = tally(declared).map(([state, number]) =>
    h("a", { href: here({ tab: "timeline", state }), "data-state": state }, icon(state), `${numeral(number)} ${state}`),
  );
  return h(
    "div",
    { class: "stack", key: "header" },
    h(
      "header",
      { class: "heading" },
      h(
        "div",
        {},
        h(
          "nav",
          { class: "crumbs", "aria-label": "Breadcrumb" },
          h("a", { href: "runs" }, "Runs"),
          icon("right"),
          h("code", {}, run.id),
        ),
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
      ["Parent", run.parent && [runLink(run.parent, run["parent-step"]), `, step ${run["parent-step"]}`]],
      ["Retried by", run.retries?.map((id, index) => [index > 0 && ", ", runLink(id)])],
      [run.executors?.length === 1 ? "Executor" : "Executors", run.executors?.join(", ")],
      ["Scheduled for", isForOwnTime(run) && at(run["scheduled-time"])],
      ["Only", run.only],
      ["Started", run["started-at"] && at(run["started-at"])],
      ["Duration", elapsed(run["started-at"], run["finished-at"])],
      ["Steps", h("span", { class: "tally" }, counts)],
      ["Params", listed(run.params)],
      ["Labels", listed(run.labels)],
      ["Revisions", listed(Object.fromEntries(revisions))],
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
