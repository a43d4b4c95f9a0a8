// The store's schedules and triggers.

import { getStarters } from "../api.js";
import { h, patch } from "../dom.js";
import { absolute, ago, at } from "../format.js";
import { pauseButton } from "../ui/actions.js";
import { empty } from "../ui/notices.js";
import { searchedTable } from "../ui/searched-table.js";
import { crontab, nextTick, triggerList } from "../ui/timing.js";
import { chips, queryField } from "../ui/widgets.js";
import { targetUrl, url } from "../urls.js";

/** @typedef {import("../types.js").Starter} Starter */

/** @type {[string, string?][]} */
const COLUMNS = [["Name"], ["Starts", "optional"], ["Next", "optional"], ["Last", "optional"], ["Actions", "actions"]];

/** @returns {import("../types.js").Page} */
export function schedulesPage() {
  const element = h("div", { class: "page" });
  const searchField = queryField("search", "Search by id or event", "from");
  /** @type {Starter[]} */
  let starters = [];

  async function load() {
    starters = await getStarters();
  }

  function render() {
    const advice =
      "Give a task or a pipeline a “schedule” or “triggers”. It appears here once an engine that fires schedules has seen it.";
    document.title = "Schedules · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Schedules and triggers"), searchField()),
      starters.length
        ? searchedTable(starters, { columns: COLUMNS, row, text: searchedText })
        : h("div", { class: "card" }, empty("calendar", "No schedules or triggers", advice)),
    );
  }

  return { element, load, render, concerns: () => false };
}

/** @param {Starter} starter */
const searchedText = (starter) =>
  [starter.id, ...("triggers" in starter ? starter.triggers.map(({ run, dataset }) => run ?? dataset) : [])].join("\n");

/** @param {Starter} starter */
function row(starter) {
  const { id, target, problem, "last-tick": last } = starter;
  const schedule = "triggers" in starter ? undefined : starter;
  const next = schedule?.["next-tick"];
  const runs = url("runs", { target });
  const dropped = starter.dropped.at(-1);
  const span =
    dropped && absolute(dropped.first) + (dropped.first === dropped.last ? "" : ` to ${absolute(dropped.last)}`);
  const cause = () => ("triggers" in starter ? triggerList(starter.triggers) : crontab(starter));
  return h(
    "tr",
    { key: `${id} ${Boolean(schedule)}` },
    h(
      "td",
      {},
      h("a", { class: "name", href: schedule?.["from-catalog"] === false ? runs : targetUrl(target) }, id),
      id !== target && h("p", { class: "quiet" }, `Runs ${target} `, chips(schedule?.params ?? {})),
      h("div", { class: "compact" }, cause(), h("p", {}, nextTick(starter))),
      problem && h("p", { class: "wrong brief", title: problem }, problem),
      dropped && h("p", { class: "quiet" }, `Last dropped ${span}`, !problem && `: ${dropped.reason}`),
    ),
    h(
      "td",
      { class: "optional" },
      cause(),
      h(
        "p",
        { class: "quiet unbroken" },
        `Overlap: ${starter.overlap}`,
        schedule && ` · Catch-up: ${schedule["catch-up"]}`,
      ),
      schedule?.["overlap-key"] && h("p", { class: "quiet" }, `Overlap key: ${schedule["overlap-key"]}`),
    ),
    h("td", { class: "optional" }, nextTick(starter), next && !problem && h("p", { class: "quiet" }, at(next))),
    h(
      "td",
      { class: "optional" },
      last ? h("a", { class: "unbroken", href: runs }, ago(last)) : h("span", { class: "quiet" }, "Never"),
    ),
    h("td", { class: "actions" }, pauseButton(starter)),
  );
}
