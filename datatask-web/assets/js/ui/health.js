// What is wrong with the engine, above every page.

import { get, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { capitalised, count, numeral, shortId } from "../format.js";
import { paced } from "../live.js";
import { redraw, runUrl } from "../urls.js";
import { abandonButton } from "./actions.js";
import { notice } from "./notices.js";

/** @typedef {import("../types.js").Fault} Fault */

/** Each check probes the store and every backend. */
const POLL_MS = 60_000;
const MAX_LISTED = 20;

/** The latest check's result. It has neither key before the first. @type {{faults?: Fault[], error?: string}} */
export let health = {};

export function watchHealth() {
  let askedAt = -Infinity;
  const refresh = paced(async () => {
    askedAt = performance.now();
    health = await get("health").catch((error) => ({ error: messageOf(error) }));
    // The page itself says when the server cannot be reached.
    if (health.faults) showBanner(health.faults);
    redraw();
  });
  const refreshIfOld = () => !document.hidden && performance.now() - askedAt >= POLL_MS && refresh();
  setInterval(refreshIfOld, 1000);
  addEventListener("datatask-changed", refresh);
  refreshIfOld();
}

/** @param {Fault[]} faults */
function showBanner(faults) {
  patch(
    /** @type {HTMLElement} */ (document.getElementById("health")),
    faults.length > 0 && notice("warning", h("strong", {}, count(faults.length, "fault")), faultList(faults)),
  );
}

/** @param {Fault[]} faults */
export const faultList = (faults) =>
  h(
    "ul",
    { class: "items" },
    faults.slice(0, MAX_LISTED).map(row),
    faults.length > MAX_LISTED &&
      h("li", {}, h("a", { href: "api/health" }, `${numeral(faults.length - MAX_LISTED)} more`)),
  );

/** @param {Fault} fault */
function row({ kind, subject, message, fix }) {
  const name = kind.endsWith("-run") ? h("a", { href: runUrl(subject) }, h("code", {}, shortId(subject))) : subject;
  return h(
    "li",
    { key: `${kind} ${subject}` },
    h(
      "div",
      {},
      h("p", {}, capitalised(kind.replaceAll("-", " ")), " ", name, ": ", message),
      h("p", { class: "quiet" }, "Fix: ", fix),
    ),
    kind === "stranded-run" && abandonButton(subject),
  );
}
