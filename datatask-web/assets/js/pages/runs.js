// All runs, filtered and paged.

import { getPage } from "../api.js";
import { h, patch } from "../dom.js";
import { isOfWholeRun } from "../live.js";
import { empty } from "../ui/notices.js";
import { runsTable } from "../ui/runs-table.js";
import { pager, queryField, stateSegments } from "../ui/widgets.js";
import { currentQuery } from "../urls.js";

const STATES = ["", "running", "queued", "failed", "succeeded", "cancelled"];

/** @returns {import("../types.js").Page} */
export function runsPage() {
  const element = h("div", { class: "page" });
  const targetField = queryField("target", "Exact target", "before");
  const labelField = queryField("label", "Label, as key=value", "before");
  const targets = new Set();
  /** @type {{items: import("../types.js").RunSummary[], hasMore: boolean}} */
  let page = { items: [], hasMore: false };

  async function load() {
    const [asked, { state, target, label, before }] = [location.search, currentQuery()];
    const whole = label?.includes("=") ? label : null;
    const runs = await getPage("runs", { state, target, label: whole, "before-position": before, limit: 50 });
    if (asked !== location.search) return;
    page = runs;
    for (const run of page.items) targets.add(run.target);
  }

  function render() {
    const { items, hasMore } = page;
    const { state, target, label, before } = currentQuery();
    const nothing =
      state || target || label || before
        ? empty(
            "search",
            "No run matches",
            "Nothing stored passes these filters.",
            h("a", { class: "button", href: "runs" }, "Clear the filters"),
          )
        : empty(
            "list",
            "No runs yet",
            "Runs appear here as they start, whoever starts them.",
            h("a", { class: "button", href: "catalog" }, "Open the catalog"),
          );
    document.title = "Runs · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Runs")),
      h(
        "div",
        { class: "toolbar" },
        stateSegments(
          STATES.map((choice) => [choice]),
          "before",
        ),
        targetField({ list: "targets" }),
        labelField(),
        h(
          "datalist",
          { id: "targets" },
          [...targets].sort().map((value) => h("option", { value })),
        ),
      ),
      h("div", { class: "card" }, items.length ? runsTable(items) : nothing),
      pager("before", hasMore && items[items.length - 1].position),
    );
  }

  return { element, load, render, concerns: isOfWholeRun, loadsFor: () => location.search };
}
