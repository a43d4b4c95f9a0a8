// The alerts that were raised, and who has had them.

import { get, post } from "../api.js";
import { h, patch } from "../dom.js";
import { ago, capitalised, numeral, shortId } from "../format.js";
import { actionButton, changed } from "../ui/actions.js";
import { empty } from "../ui/notices.js";
import { badge, pager, stateLinks, stateMark, table } from "../ui/widgets.js";
import { currentQuery, datasetUrl, runUrl, targetUrl } from "../urls.js";

/** @typedef {import("../types.js").Alert} Alert */

const PAGE = 50;

/** The state whose colour each type takes, and its symbol. @type {Record<string, [string, string]>} */
const TYPES = {
  failed: ["failed", "failed"],
  succeeded: ["succeeded", "succeeded"],
  recovered: ["succeeded", "retry"],
  late: ["warning", "queued"],
  stale: ["warning", "stale"],
  approval: ["planned", "person"],
  broken: ["failed", "alert"],
  stranded: ["failed", "alert"],
};
/** @type {Record<string, string>} */
const DELIVERIES = { delivered: "succeeded", failing: "failed" };

/** @returns {import("../types.js").Page} */
export function alertsPage() {
  const element = h("div", { class: "page" });
  /** @type {Alert[]} */
  let alerts = [];

  async function load() {
    const asked = location.search;
    const page = await get("alerts", { before: currentQuery().before, limit: PAGE + 1 });
    if (asked === location.search) alerts = page;
  }

  function render() {
    const advice = "Alerts are raised once someone subscribes to them, such as by “notify” in the configuration file.";
    document.title = "Alerts · DataTask";
    patch(
      element,
      h("header", { class: "heading" }, h("h1", {}, "Alerts"), actionButton("bell", "Send a test", sendTest)),
      h(
        "div",
        { class: "card" },
        alerts.length
          ? table(
              [["Type", "roomy"], ["Alert"], ["Raised", "optional"], ["Delivery", "roomy"]],
              alerts.slice(0, PAGE).map(row),
            )
          : empty("bell", "No alerts", advice),
      ),
      pager("before", alerts.length > PAGE && alerts[PAGE - 1].position),
    );
  }

  return { element, load, render, concerns: ({ type }) => type === "run-finished", loadsFor: () => location.search };
}

const sendTest = () => post("alerts/test", {}).then(changed);

/** @param {Alert} alert */
function row(alert) {
  const { id, type, time, title, details, count, run, runs, dataset, target, deliveries } = alert;
  const [state, symbol] = TYPES[type] ?? ["pending", "bell"];
  const href = (dataset && datasetUrl(dataset)) || (run && runUrl(run)) || (target && targetUrl(target));
  const kind = () => badge(state, capitalised(type), symbol);
  const sent = () => (deliveries.length ? deliveries.map(delivery) : h("p", { class: "quiet" }, "For nobody"));
  return h(
    "tr",
    { key: id, class: "top" },
    h("td", { class: "roomy" }, kind()),
    h(
      "td",
      {},
      h("p", { class: "cramped" }, kind()),
      h(href ? "a" : "span", { class: "name", href }, title),
      details.map((detail) => h("p", { class: "quiet brief", title: detail }, capitalised(detail))),
      count > 1 && h("p", { class: "quiet" }, `${numeral(count)} times`),
      runs.length > 1 &&
        stateLinks(runs.slice(0, 10), (id) => ({ text: h("code", {}, shortId(id)), href: runUrl(id) })),
      h("p", { class: "quiet compact" }, ago(time)),
      h("div", { class: "cramped" }, sent()),
    ),
    h("td", { class: "optional quiet unbroken" }, ago(time)),
    h("td", { class: "roomy" }, sent()),
  );
}

/** @param {import("../types.js").Delivery} delivery */
const delivery = ({ subscriber, state, problem }) => [
  h("p", { class: "marked" }, stateMark(DELIVERIES[state] ?? state), subscriber, h("span", { class: "quiet" }, state)),
  problem && h("p", { class: "wrong brief", title: problem }, capitalised(problem)),
];
