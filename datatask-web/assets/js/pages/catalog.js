// Tasks and pipelines.

import { get, getPage, getStarters } from "../api.js";
import { h, patch } from "../dom.js";
import { ago, count, numeral } from "../format.js";
import { isOfWholeRun } from "../live.js";
import { startButton } from "../ui/actions.js";
import { icon, kindIcon } from "../ui/icons.js";
import { empty, problemText } from "../ui/notices.js";
import { runStrip } from "../ui/runs-table.js";
import { Service } from "../ui/service.js";
import { crontab, nextTick, triggerList } from "../ui/timing.js";
import { badge, chips, pager, queryField, table } from "../ui/widgets.js";
import { currentQuery, here, runUrl, targetUrl } from "../urls.js";

/** @typedef {import("../types.js").CatalogEntry} CatalogEntry */
/** @typedef {import("../types.js").Starter} Starter */
/** @typedef {{name: string, entries: number}} Folder */

/** @returns {import("../types.js").Page} */
export function catalogPage() {
  const element = h("div", { class: "page" });
  const searchField = queryField("search", "Name, description or label", "after");
  /** @type {{items: CatalogEntry[], hasMore: boolean}} */
  let page = { items: [], hasMore: false };
  /** @type {Map<string, Starter>} */
  let starters = new Map();
  /** @type {Folder[]} */
  let folders = [];
  /** The pipelines that have each task as a step. @type {Map<string, Set<string>>} */
  let users = new Map();
  /** @type {Map<string, Service>} */
  const services = new Map();

  async function load() {
    const [asked, { search, folder, after }] = [location.search, currentQuery()];
    const [entries, stored, listed, uses] = await Promise.all([
      getPage("catalog", { search, folder, after, limit: 50 }),
      getStarters(),
      get("catalog/folders"),
      get("uses"),
    ]);
    if (asked !== location.search) return;
    [page, folders, users] = [entries, listed, usersByTask(uses)];
    starters = new Map(stored.map((starter) => [starter.id, starter]));
    for (const { target } of page.items.filter(({ kind }) => kind === "deployment")) {
      if (!services.has(target)) services.set(target, new Service(target));
      services.get(target)?.refresh();
    }
  }

  function render() {
    const { items, hasMore } = page;
    const { search, folder } = currentQuery();
    const nothing =
      search || folder
        ? empty("search", "Nothing matches", "Try another search or folder.")
        : empty(
            "pipeline",
            "The catalog is empty",
            "Add a folder with a manifest.json or a pipeline.json to the workspace, and it will appear here.",
          );
    const rows = items.map((entry) =>
      row(entry, starters.get(entry.target), users.get(entry.target), services.get(entry.target)),
    );
    document.title = "Catalog · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Tasks and pipelines"), searchField()),
      folders.length > 0 && folderLinks(folders),
      h(
        "div",
        { class: "card" },
        items.length
          ? table(
              [
                ["Name"],
                ["Starts", "optional"],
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

  return { element, load, render, concerns: isOfWholeRun, loadsFor: () => location.search };
}

/** @param {import("../types.js").RunSummary} run */
const lastRun = (run) =>
  h(
    "a",
    { class: "last-run", href: runUrl(run.id) },
    badge(run.state),
    h("span", { class: "quiet" }, ago(run["created-at"])),
  );

/** @param {import("../types.js").Use[]} uses */
function usersByTask(uses) {
  /** @type {Map<string, Set<string>>} */
  const users = new Map();
  for (const { task, target } of uses) users.set(task, (users.get(task) ?? new Set()).add(target));
  return users;
}

/** The way to the open folder, and the folders in it. @param {Folder[]} folders */
function folderLinks(folders) {
  const open = currentQuery().folder?.split("/") ?? [];
  const prefix = open.map((name) => `${name}/`).join("");
  const inside = folders.filter(({ name }) => name.startsWith(prefix) && !name.slice(prefix.length).includes("/"));
  const href = (/** @type {string} */ folder) => here({ folder, after: null });
  const way = open.map((name, index) => [
    icon("right"),
    h("a", { href: href(open.slice(0, index + 1).join("/")) }, name),
  ]);
  return h(
    "nav",
    { class: "folders", key: "folders", "aria-label": "Folders" },
    open.length > 0 && h("span", { class: "crumbs" }, h("a", { href: href("") }, "All"), way),
    inside.map(({ name, entries }) =>
      h(
        "a",
        { class: "button", href: href(name) },
        icon("folder"),
        name.slice(prefix.length),
        h("span", { class: "quiet" }, numeral(entries)),
      ),
    ),
  );
}

/** @param {CatalogEntry} entry @param {Set<string> | undefined} users @param {Service | undefined} service */
function standing({ target, "recent-runs": [last] }, users, service) {
  if (service) return service.state();
  if (last) return lastRun(last);
  if (!users) return h("span", { class: "quiet" }, "Never run");
  const where = users.size > 1 ? count(users.size, "pipeline") : [...users];
  return h("a", { class: "quiet", href: targetUrl(target) }, "A step of ", where);
}

/**
 * @param {CatalogEntry} entry @param {Starter | undefined} starter
 * @param {Set<string> | undefined} users @param {Service | undefined} service
 */
function row(entry, starter, users, service) {
  const [problem] = entry.problems;
  const cause = entry.schedule ? crontab(entry.schedule) : entry.triggers?.length ? triggerList(entry.triggers) : null;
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
          " ",
          chips(entry.labels ?? {}),
          problem
            ? h("p", { class: "wrong brief" }, problemText(problem))
            : h("p", { class: "quiet brief" }, entry.description),
          h("p", { class: "cramped" }, standing(entry, users, service)),
        ),
      ),
    ),
    h(
      "td",
      { class: "optional" },
      cause ? [cause, h("p", { class: "quiet" }, nextTick(starter))] : h("span", { class: "quiet" }, "—"),
    ),
    h("td", { class: "roomy" }, standing(entry, users, service)),
    h("td", { class: "optional" }, service ? service.addresses() : runStrip(entry["recent-runs"])),
    h("td", { class: "actions" }, startButton(entry)),
  );
}
