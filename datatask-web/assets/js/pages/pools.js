// The shared pools, with who holds their slots and who waits for one.

import { get, post } from "../api.js";
import { h, patch } from "../dom.js";
import { count, numeral } from "../format.js";
import { actionButton, changed } from "../ui/actions.js";
import { field, openDialog } from "../ui/dialog.js";
import { empty, notice } from "../ui/notices.js";
import { runLink } from "../ui/runs-table.js";
import { pager, panel, queryField, shares } from "../ui/widgets.js";
import { currentQuery } from "../urls.js";

/** @typedef {import("../types.js").Pool} Pool */

const PAGE = 30;
const MAX_RUNS = 10;

/** @returns {import("../types.js").Page} */
export function poolsPage() {
  const element = h("div", { class: "page" });
  const searchField = queryField("search", "Search by name", "from");
  /** @type {{pools: Pool[], complete: boolean}} */
  let usage = { pools: [], complete: true };

  async function load() {
    usage = await get("pools/usage");
  }

  function render() {
    const { search = "", from } = currentQuery();
    const found = usage.pools.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));
    const first = Number(from) || 0;
    const nothing = usage.pools.length
      ? empty("search", "Nothing matches", `No pool's name holds “${search}”.`)
      : empty("stack", "No shared pools", "A pool limits how many steps use one thing at once, such as a warehouse.");
    document.title = "Pools · DataTask";
    patch(
      element,
      h(
        "header",
        { class: "heading" },
        h("h1", {}, "Pools"),
        h(
          "div",
          { class: "buttons" },
          searchField(),
          actionButton("plus", "Add a pool", () => askForSize(), { role: "admin" }),
        ),
      ),
      !usage.complete && notice("warning", "Too many runs are active to look at them all, so queues may be longer."),
      found.length ? found.slice(first, first + PAGE).map(card) : h("div", { class: "card" }, nothing),
      pager("from", found.length > first + PAGE && first + PAGE),
    );
  }

  return { element, load, render, concerns: ({ type }) => /^(attempt|run)-/.test(type) };
}

/** @param {Pool} pool */
function card(pool) {
  const { name, slots, used, holders, queue } = pool;
  const isPattern = name.endsWith("*");
  const size =
    slots === null ? `${numeral(used)} in use, and no size` : `${numeral(used)} of ${count(slots, "slot")} in use`;
  const held = holders.map(({ run, slots }) =>
    h("li", {}, runLink(run), h("span", { class: "quiet" }, count(slots, "slot"))),
  );
  const waiting = queue.map(({ run, steps, count: number }) =>
    h(
      "li",
      {},
      runLink(run),
      h("span", { class: "quiet", title: steps.join(", ") }, number > 1 ? count(number, "step") : steps[0]),
    ),
  );
  return panel(
    name,
    held.length + waiting.length > 0 &&
      h("div", { class: "halves" }, runList("Held by", held), runList("Waiting", waiting)),
    h(
      "div",
      { class: "usage" },
      h("span", { class: "quiet" }, isPattern ? `${count(slots ?? 0, "slot")} for each name that it matches` : size),
      !isPattern && shares([["running", used]], slots ?? 0),
      actionButton("fit", "Resize", () => askForSize(pool), { label: `Resize ${name}`, role: "admin" }),
    ),
  );
}

/** @param {string} title @param {HTMLElement[]} rows */
const runList = (title, rows) =>
  h(
    "div",
    {},
    h("h3", {}, title),
    rows.length ? h("ul", {}, rows.slice(0, MAX_RUNS)) : h("p", { class: "quiet" }, "Nobody"),
    rows.length > MAX_RUNS && h("p", { class: "quiet" }, `and ${count(rows.length - MAX_RUNS, "more run")}`),
  );

/** @param {Pool} [pool] None to add one. */
function askForSize(pool) {
  const name = h("input", { name: "name", required: true, autocomplete: "off", spellcheck: "false" });
  const slots = h("input", { type: "number", name: "slots", required: true, min: 0, value: pool?.slots ?? 1 });
  openDialog({
    title: pool ? `Resize ${pool.name}` : "Add a pool",
    action: "Set its size",
    body: [
      h("p", { class: "quiet" }, "Steps under way keep their slots. With none, no step starts."),
      !pool && field("Name", name, "or a pattern, such as tenant/*"),
      field("Slots", slots),
    ],
    async submit() {
      await post("pools/set", { name: pool?.name ?? name.value, slots: Number(slots.value) });
      changed();
    },
  });
}
