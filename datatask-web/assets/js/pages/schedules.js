// The store's schedules.

import { get } from "../api.js";
import { h, patch } from "../dom.js";
import { absolute, ago, at } from "../format.js";
import { pauseButton } from "../parts/actions.js";
import { empty } from "../parts/notices.js";
import { crontab, nextTick } from "../parts/timing.js";
import { chips, pager, queryField, table } from "../parts/widgets.js";
import { currentQuery, targetUrl, url } from "../urls.js";

/** @typedef {import("../types.js").Schedule} Schedule */

const PAGE = 100;

/** @returns {import("../types.js").Page} */
export function schedulesPage() {
  const element = h("div", { class: "page" });
  const searchField = queryField("search", "Search by id", "from");
  /** @type {Schedule[]} */
  let schedules = [];

  async function load() {
    schedules = await get("schedules");
  }

  function render() {
    const { search = "", from } = currentQuery();
    const found = schedules.filter(({ id }) => id.toLowerCase().includes(search.toLowerCase()));
    const first = Number(from) || 0;
    const nothing = schedules.length
      ? empty("search", "Nothing matches", `No schedule's id holds “${search}”.`)
      : empty(
          "calendar",
          "No schedules",
          "Give a task or a pipeline a “schedule”. It appears here once an engine that fires schedules has seen it.",
        );
    document.title = "Schedules · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Schedules"), searchField()),
      h(
        "div",
        { class: "card" },
        found.length
          ? table(
              [["Schedule"], ["Crontab", "optional"], ["Next tick"], ["Last tick", "optional"], ["Actions", "actions"]],
              found.slice(first, first + PAGE).map(row),
            )
          : nothing,
      ),
      pager("from", found.length > first + PAGE && first + PAGE),
    );
  }

  return { element, load, render, concerns: () => false, ignoresQuery: true };
}

/** @param {Schedule} schedule */
function row(schedule) {
  const { id, target, problem, "next-tick": next, "last-tick": last } = schedule;
  const runs = url("runs", { target });
  const dropped = schedule.dropped.at(-1);
  const span =
    dropped && absolute(dropped.first) + (dropped.first === dropped.last ? "" : ` to ${absolute(dropped.last)}`);
  return h(
    "tr",
    { key: id },
    h(
      "td",
      {},
      h("a", { class: "name", href: schedule["from-catalog"] ? targetUrl(target) : runs }, id),
      id !== target && h("p", { class: "quiet" }, `Runs ${target} `, chips(schedule.params)),
      problem && h("p", { class: "wrong brief", title: problem }, problem),
      dropped && h("p", { class: "quiet" }, `Last dropped ${span}`, !problem && `: ${dropped.reason}`),
    ),
    h(
      "td",
      { class: "optional" },
      crontab(schedule),
      h("p", { class: "quiet unbroken" }, `Overlap: ${schedule.overlap} · Catch-up: ${schedule["catch-up"]}`),
      schedule["overlap-key"] && h("p", { class: "quiet" }, `Overlap key: ${schedule["overlap-key"]}`),
    ),
    h("td", {}, nextTick(schedule), next && !problem && h("p", { class: "quiet roomy" }, at(next))),
    h(
      "td",
      { class: "optional" },
      last ? h("a", { class: "unbroken", href: runs }, ago(last)) : h("span", { class: "quiet" }, "Never"),
    ),
    h("td", { class: "actions" }, pauseButton(schedule)),
  );
}
