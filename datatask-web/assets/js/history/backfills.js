// Starts a target's backfills, and shows how far they are.

import { get, messageOf, newKey, post } from "../api.js";
import { h, patch } from "../dom.js";
import { ago, capitalised, count, numeral, wallClock } from "../format.js";
import { paced } from "../live.js";
import { actionButton, changed } from "../ui/actions.js";
import { field, openDialog, paramFields } from "../ui/dialog.js";
import { empty } from "../ui/notices.js";
import { badge, chips, panel, shares, table } from "../ui/widgets.js";
import { go, targetUrl, url } from "../urls.js";

/** @typedef {import("../types.js").Backfill} Backfill */
/** @typedef {import("../types.js").Outline} Outline */

const DAY_MS = 86_400_000;
const RERUNS = [
  ["none", "Only ticks with no run"],
  ["failed", "Also those that failed"],
  ["all", "All ticks, again"],
];

/** @param {string} target */
export function backfillsView(target) {
  /** @type {Backfill[]} */
  let backfills = [];

  async function load() {
    backfills = await get("backfills", { target });
  }

  const render = () =>
    panel(
      "Backfills",
      backfills.length
        ? table([["Range"], ["State", "roomy"], ["Started", "optional"], ["Actions", "actions"]], backfills.map(row))
        : empty("calendar", "No backfills", "A backfill runs the past ticks of a schedule."),
    );

  return { load, render };
}

/** @param {Backfill} backfill */
export function backfillProgress({ total, succeeded, failed, cancelled, active, problem }) {
  const ended = `${numeral(succeeded + failed + cancelled)} of ${numeral(total)} ended`;
  return h(
    "div",
    { class: "progress" },
    shares(Object.entries({ running: active.length, cancelled, failed, succeeded }), total),
    h("span", { class: "quiet" }, ended, failed > 0 && `, ${numeral(failed)} failed`),
    problem && h("span", { class: "wrong brief", title: problem }, capitalised(problem)),
  );
}

/** @param {Backfill} backfill */
function row(backfill) {
  const { id, state, from, to, params, waiting, "started-by": starter, "cancelled-by": canceller } = backfill;
  const standing = () => [badge(state), canceller && h("span", { class: "quiet" }, ` by ${canceller}`)];
  return h(
    "tr",
    { key: id },
    h(
      "td",
      {},
      h(
        "a",
        { class: "name", href: url("runs", { label: `backfill=${id}` }) },
        `${wallClock(from)} until ${wallClock(to)}`,
      ),
      " ",
      chips(params),
      h("p", { class: "cramped" }, standing()),
      backfillProgress(backfill),
      waiting && h("p", { class: "quiet" }, capitalised(waiting)),
    ),
    h("td", { class: "roomy" }, standing()),
    h("td", { class: "optional quiet" }, ago(backfill["created-at"]), starter && ` by ${starter}`),
    h("td", { class: "actions" }, state === "running" && actionButton("cancelled", "Cancel", () => askToCancel(id))),
  );
}

/** @param {string} id */
function askToCancel(id) {
  openDialog({
    title: "Cancel this backfill?",
    action: "Cancel the backfill",
    isDangerous: true,
    body: h("p", { class: "quiet" }, "It starts no more runs, and those under way are cancelled."),
    async submit() {
      await post(`backfills/${id}/cancel`, {});
      changed();
    },
  });
}

/** @param {Outline} outline */
export function backfillButton(outline) {
  const zone = outline.schedule?.timezone;
  return zone && actionButton("calendar", "Backfill", () => askForRange(outline, zone));
}

/** @param {Outline} outline @param {string} zone */
function askForRange({ target, params }, zone) {
  const key = newKey();
  const midnight = (/** @type {number} */ daysAgo) =>
    `${new Date(Date.now() - daysAgo * DAY_MS).toISOString().slice(0, 10)}T00:00`;
  const from = h("input", { type: "datetime-local", name: "from", required: true, value: midnight(7) });
  const to = h("input", { type: "datetime-local", name: "to", required: true, value: midnight(0) });
  const rerun = h(
    "select",
    { name: "rerun" },
    RERUNS.map(([value, text]) => h("option", { value }, text)),
  );
  const atOnce = h("input", { type: "number", name: "max-runs", required: true, min: 1, max: 100, value: 1 });
  const { fields, edited } = paramFields(params);
  const request = () => ({
    target,
    from: from.value,
    to: to.value,
    rerun: rerun.value,
    "max-runs": Number(atOnce.value),
    params: edited(),
  });
  const extent = h("p", { role: "status" }, "Counting its runs…");
  const preview = paced(async () => {
    if (!from.value || !to.value) return patch(extent, "Give both ends of the range.");
    const refusal = (/** @type {unknown} */ error) => h("span", { class: "wrong" }, capitalised(messageOf(error)));
    patch(extent, await post("backfills/preview", request()).then(({ ticks }) => describe(ticks), refusal));
  });
  openDialog({
    title: `Backfill ${target}`,
    action: "Start backfill",
    body: h(
      "div",
      { class: "fields", oninput: preview },
      h("div", { class: "pair" }, field("From", from, zone), field("Until", to, "not included")),
      h("div", { class: "pair" }, field("Run", rerun), field("Runs at once", atOnce)),
      fields,
      extent,
    ),
    async submit() {
      await post("backfills", request(), key);
      go(targetUrl(target, { tab: "backfills" }));
      changed();
    },
  });
  preview();
}

/** @param {string[]} ticks */
function describe(ticks) {
  if (!ticks.length) return "No tick in this range needs a run.";
  const ends = new Set([ticks[0], ticks[ticks.length - 1]]);
  return `${count(ticks.length, "run")}, for ${[...ends].map(wallClock).join(" to ")}.`;
}
