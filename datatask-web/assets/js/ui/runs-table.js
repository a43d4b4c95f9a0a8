// Runs in a list, or in a strip.

import { h } from "../dom.js";
import { absolute, ago, at, capitalised, elapsed, isForOwnTime, shortId } from "../format.js";
import { runUrl } from "../urls.js";
import { icon } from "./icons.js";
import { badge, chips, table } from "./widgets.js";

/** @typedef {import("../types.js").RunSummary} RunSummary */

/** @param {RunSummary} run */
export const runLink = ({ id, target }) =>
  h("a", { class: "name", href: runUrl(id) }, target, " ", h("code", { class: "quiet" }, shortId(id)));

/** What started it, and who. @param {RunSummary} run */
const origin = ({ trigger, "triggered-by": cause, "started-by": by }) => [
  cause && trigger === "event" ? ["After ", h("a", { href: runUrl(cause.run) }, cause.target)] : capitalised(trigger),
  by && ` by ${by}`,
];

/** @param {RunSummary[]} runs */
export const runsTable = (runs) =>
  table(
    [
      ["Run"],
      ["State"],
      ["Params", "optional"],
      ["Trigger", "optional"],
      ["Created", "roomy"],
      ["Duration", "number optional"],
    ],
    runs.map((run) =>
      h(
        "tr",
        { key: run.id },
        h(
          "td",
          {},
          runLink(run),
          isForOwnTime(run) && h("p", { class: "quiet" }, "For ", at(run["scheduled-time"])),
          run.only && h("p", { class: "quiet" }, `Only ${run.only}`),
          h("p", { class: "quiet cramped" }, ago(run["created-at"])),
          run.waiting && h("p", { class: "quiet" }, capitalised(run.waiting)),
        ),
        h("td", {}, badge(run.state)),
        h("td", { class: "optional" }, chips(run.params)),
        h("td", { class: "optional quiet" }, origin(run)),
        h("td", { class: "roomy quiet unbroken" }, ago(run["created-at"])),
        h("td", { class: "number optional" }, elapsed(run["started-at"], run["finished-at"])),
      ),
    ),
  );

/** Oldest on the left. It is no stop for the Tab key: the latest run has a link beside it. @param {RunSummary[]} runs */
export const runStrip = (runs) =>
  h(
    "span",
    { class: "strip" },
    runs.toReversed().map((run) => {
      const label = `${capitalised(run.state)}, for ${absolute(run["scheduled-time"])}`;
      return h(
        "a",
        { key: run.id, href: runUrl(run.id), "data-state": run.state, title: label, "aria-label": label, tabindex: -1 },
        icon(run.state),
      );
    }),
  );
