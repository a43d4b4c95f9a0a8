// Shows the page that the URL names, and keeps it fresh.

import { codeOf, messageOf } from "./api.js";
import { h, patch } from "./dom.js";
import { capitalised } from "./format.js";
import { paced } from "./live.js";
import { alertsPage } from "./pages/alerts.js";
import { catalogPage } from "./pages/catalog.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { overviewPage } from "./pages/overview.js";
import { poolsPage } from "./pages/pools.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { targetPage } from "./pages/target.js";
import { empty, showTrouble } from "./ui/notices.js";
import { base, currentPath, currentQuery, go } from "./urls.js";

/** @typedef {import("./types.js").Page} Page */

/** Files and schedules change without an event. */
const POLL_MS = 10_000;

/** @returns {[name: string, open: () => Page]} */
function route() {
  const [section, ...rest] = currentPath().split("/");
  const query = currentQuery();
  const name = decodeURIComponent(rest.join("/"));
  switch (section) {
    case "catalog": {
      const target = name || query.target;
      return target ? [`target ${target}`, () => targetPage(target)] : [section, catalogPage];
    }
    case "runs":
      return name ? [`run ${name}`, () => runPage(name)] : [section, runsPage];
    case "datasets": {
      const dataset = name || query.name;
      return dataset ? [`dataset ${dataset}`, () => datasetPage(dataset)] : [section, datasetsPage];
    }
    case "schedules":
      return [section, schedulesPage];
    case "alerts":
      return [section, alertsPage];
    case "pools":
      return [section, poolsPage];
    default:
      return ["overview", overviewPage];
  }
}

/** @param {HTMLElement} main @returns {(event?: import("./types.js").RunEvent) => void} What to call on a change. */
export function startRouter(main) {
  /** @type {{name: string, page: Page, isLoaded: boolean, query?: string}} */
  let current;

  async function load() {
    const shown = current;
    shown.query = shown.page.loadsFor?.();
    try {
      await shown.page.load();
      if (shown !== current) return;
      shown.isLoaded = true;
      showTrouble();
      if (!shown.page.element.isConnected) main.replaceChildren(shown.page.element);
      shown.page.render();
    } catch (error) {
      if (shown !== current) return;
      if (codeOf(error) === "unauthorized") location.reload();
      else if (shown.isLoaded) showTrouble(`${messageOf(error)} What is shown may be out of date.`);
      else main.replaceChildren(failure(error));
    }
  }

  function show() {
    const [name, open] = route();
    if (current?.name === name) {
      if (current.isLoaded) current.page.render();
      if (current.query !== current.page.loadsFor?.()) load();
      return;
    }
    current?.page.close?.();
    if (current) main.focus({ preventScroll: true });
    current = { name, page: open(), isLoaded: false };
    document.querySelector("dialog")?.close();
    scrollTo(0, 0);
    main.replaceChildren();
    patch(main, h("p", { class: "loading" }, "Loading…"));
    load();
  }

  const refresh = paced(load);
  addEventListener("popstate", show);
  addEventListener("datatask-changed", load);
  document.addEventListener("click", followLink);
  setInterval(() => document.hidden || refresh(), POLL_MS);
  setInterval(() => !document.hidden && current.isLoaded && current.page.render(), 1000);
  show();
  return (event) => (!event || current.page.concerns(event)) && refresh();
}

/** @param {unknown} error */
function failure(error) {
  const title = codeOf(error) === "not-found" ? "Not found" : "This page cannot be shown";
  document.title = `${title} · DataTask`;
  return empty(
    "alert",
    title,
    capitalised(messageOf(error)),
    h("a", { class: "button", href: "runs" }, "See all runs"),
  );
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = /** @type {Element} */ (event.target).closest("a");
  const isPlain = !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!link || !isPlain || !link.href.startsWith(base.href) || link.href.startsWith(`${base.href}api/`)) return;
  event.preventDefault();
  go(link.href);
}
