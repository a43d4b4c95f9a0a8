// Tasks and pipelines.

import { get, getPage } from "../api.js";
import { h, patch } from "../dom.js";
import { ago } from "../format.js";
import { isOfWholeRun } from "../live.js";
import { startButton } from "../parts/actions.js";
import { kindIcon } from "../parts/icons.js";
import { empty, problemText } from "../parts/notices.js";
import { runStrip } from "../parts/runs-table.js";
import { crontab, nextTick } from "../parts/timing.js";
import { badge, pager, queryField, table } from "../parts/widgets.js";
import { currentQuery, runUrl, targetUrl } from "../urls.js";

/** @typedef {import("../types.js").CatalogEntry} CatalogEntry */
/** @typedef {import("../types.js").Schedule} Schedule */

/** @returns {import("../types.js").Page} */
export function catalogPage() {
  const element = h("div", { class: "page" });
  const searchField = queryField("search", "Search by reference", "after");
  /** @type {{items: CatalogEntry[], hasMore: boolean}} */
  let page = { items: [], hasMore: false };
  /** @type {Map<string, Schedule>} */
  let schedules = new Map();

  async function load() {
    const [asked, { search, after }] = [location.search, currentQuery()];
    const [entries, stored] = await Promise.all([getPage("catalog", { search, after, limit: 50 }), get("schedules")]);
    if (asked !== location.search) return;
    page = entries;
    schedules = new Map(stored.map((/** @type {Schedule} */ schedule) => [schedule.id, schedule]));
  }

  function render() {
    const { items, hasMore } = page;
    const { search } = currentQuery();
    const nothing = search
      ? empty("search", "Nothing matches", `No reference holds “${search}”.`)
      : empty(
          "pipeline",
          "The catalog is empty",
          "Add a folder with a manifest.json or a pipeline.json to the workspace, and it will appear here.",
        );
    const rows = items.map((entry) => row(entry, schedules.get(entry.target)));
    document.title = "Catalog · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Tasks and pipelines"), searchField()),
      h(
        "div",
        { class: "card" },
        items.length
          ? table(
              [
                ["Name"],
                ["Schedule", "optional"],
                ["Last run", "roomy"],
                ["Recent runs", "optional"],
                ["Actions", "actions"],
              ],
              rows,
            )
          : nothing,
      ),
      pager("after", hasMore && items[items.length - 1].target),
    );
  }

  return { element, load, render, concerns: isOfWholeRun };
}

/** @param {import("../types.js").RunSummary} run */
const lastRun = (run) =>
  h(
    "a",
    { class: "last-run", href: runUrl(run.id) },
    badge(run.state),
    h("span", { class: "quiet" }, ago(run["created-at"])),
  );

/** @param {CatalogEntry} entry @param {Schedule | undefined} schedule */
function row(entry, schedule) {
  const [last] = entry["recent-runs"];
  const [problem] = entry.problems;
  return h(
    "tr",
    { key: entry.target },
    h(
      "td",
      {},
      h(
        "div",
        { class: "entry" },
        h(
          "span",
          {
            class: "tile",
            role: "img",
            "aria-label": entry.kind ?? "invalid",
            title: entry.kind,
            "data-kind": entry.kind ?? "invalid",
          },
          kindIcon(entry.kind),
        ),
        h(
          "div",
          {},
          h("a", { class: "name", href: targetUrl(entry.target) }, entry.target),
          problem
            ? h("p", { class: "wrong brief" }, problemText(problem))
            : h("p", { class: "quiet brief" }, entry.description),
          h("p", { class: "cramped" }, last && lastRun(last)),
        ),
      ),
    ),
    h(
      "td",
      { class: "optional" },
      entry.schedule
        ? [crontab(entry.schedule), h("p", { class: "quiet" }, nextTick(schedule))]
        : h("span", { class: "quiet" }, "—"),
    ),
    h("td", { class: "roomy" }, last ? lastRun(last) : h("span", { class: "quiet" }, "Never run")),
    h("td", { class: "optional" }, runStrip(entry["recent-runs"])),
    h("td", { class: "actions" }, startButton(entry)),
  );
}
