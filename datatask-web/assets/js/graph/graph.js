// A plan's steps as the server laid them out, with a run's states on them.

import { codeOf, get, messageOf } from "../api.js";
import { h, patch, uniqueKey } from "../dom.js";
import { capitalised } from "../format.js";
import { icon } from "../parts/icons.js";
import { empty } from "../parts/notices.js";
import { iconButton } from "../parts/widgets.js";
import { stepUrl, tally } from "../run/model.js";
import { currentQuery, go, here } from "../urls.js";
import { drawEdges } from "./edges.js";
import { neighbour } from "./keys.js";
import { minimap } from "./minimap.js";
import { viewport } from "./viewport.js";

/** @typedef {import("../types.js").Plan} Plan */
/** @typedef {import("../types.js").PlannedStep} PlannedStep */
/** @typedef {import("../run/model.js").RunModel} RunModel */
/** @typedef {{element: HTMLElement, show: (model: RunModel | undefined, selected: string | undefined) => void}} Graph */

const MANY_STEPS = 12;

/**
 * A large drawing takes a while, so the rest of the page does not wait for it.
 * @param {string} path @param {import("../urls.js").Query} query @param {Plan} plan @returns {Graph}
 */
export function graphView(path, query, plan) {
  const element = h(
    "section",
    { class: "card graph", key: uniqueKey(), "aria-label": "Graph of steps. Arrow keys move between them." },
    h("p", { class: "loading" }, "Drawing the graph…"),
  );
  /** @type {Graph["show"]} */
  let showDrawn = () => {};
  let showAgain = () => {};

  async function load() {
    try {
      showDrawn = draw(element, await get(path, query), plan);
    } catch (error) {
      const isTooLarge = codeOf(error) === "graph-too-large";
      showDrawn = (model) => {
        const action = isTooLarge
          ? model && h("a", { class: "button", href: here({ tab: "timeline" }) }, "List the steps on the timeline")
          : h("button", { class: "button", onclick: load }, "Try again");
        const title = isTooLarge ? "Too large to draw" : "The graph cannot be shown";
        patch(element, h("div", { class: "undrawn" }, empty("pipeline", title, capitalised(messageOf(error)), action)));
      };
    }
    showAgain();
  }

  load();
  return { element, show: (model, selected) => (showAgain = () => showDrawn(model, selected))() };
}

/** @param {HTMLElement} element @param {import("../types.js").Drawing} drawing @param {Plan} plan @returns {Graph["show"]} */
function draw(element, drawing, plan) {
  const { "step-width": width, "step-height": height } = drawing;
  const planned = new Map(plan.steps.map((step) => [step.name, step]));
  const places = drawing.boxes.flatMap((box) => box.steps);
  const nodes = new Map(
    places.map((place) => {
      const style = { left: `${place.x}px`, top: `${place.y}px`, width: `${width}px`, height: `${height}px` };
      const link = h("a", {
        class: planned.get(place.name)?.["for-each"] ? "node folded" : "node",
        "data-step": place.name,
        draggable: "false",
        style,
      });
      return [place.name, { place, link, look: "" }];
    }),
  );
  const edges = drawEdges(drawing);
  const view = viewport(drawing, [edges.element, [...nodes.values()].map(({ link }) => link)]);
  const map = minimap(drawing, view);
  const reveal = (/** @type {import("../types.js").Place} */ place) => view.reveal({ ...place, width, height });

  view.element.onkeydown = (event) => {
    const from = nodes.get(/** @type {HTMLElement} */ (event.target).dataset.step ?? "");
    if (!from || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    event.preventDefault();
    const to = neighbour(event.key, from.place, places, planned);
    if (!to) return;
    nodes.get(to.name)?.link.focus({ preventScroll: true });
    go(stepUrl(to.name), { replace: true });
  };

  const finder = h("input", {
    type: "search",
    placeholder: "Find a step",
    "aria-label": "Find a step",
    list: "step-names",
    autocomplete: "off",
  });
  finder.onchange = () => {
    const text = finder.value.toLowerCase();
    const found =
      nodes.get(finder.value)?.place ?? places.find(({ name }) => text && name.toLowerCase().includes(text));
    if (found) go(stepUrl(found.name));
  };

  const isLarge = places.length > MANY_STEPS;
  const enlarge = iconButton(
    "enlarge",
    "Fill the window",
    () => (enlarge.ariaPressed = String(element.classList.toggle("enlarged"))),
  );
  element.onkeydown = (event) => event.key !== "Escape" || !element.matches(".enlarged") || enlarge.click();
  element.style.setProperty("--drawn", `${drawing.height}px`);
  element.replaceChildren();
  patch(
    element,
    isLarge &&
      h(
        "label",
        { class: "search" },
        icon("search"),
        finder,
        h(
          "datalist",
          { id: "step-names" },
          places.map(({ name }) => h("option", { value: name })),
        ),
      ),
    view.element,
    map.element,
    h(
      "div",
      { class: "zoom" },
      iconButton("plus", "Zoom in", () => view.zoomBy(1.25)),
      iconButton("minus", "Zoom out", () => view.zoomBy(0.8)),
      iconButton("fit", "Fit the whole graph", view.fit),
      enlarge,
    ),
  );

  // Once the reader has taken hold of the view, a run's progress no longer moves it.
  let isHeld = false;
  for (const type of ["pointerdown", "wheel", "keydown"])
    element.addEventListener(type, () => (isHeld = true), { passive: true });
  /** @type {string | undefined} */
  let revealed;
  /** @type {Graph["show"]} */
  function show(model, selected) {
    if (!element.isConnected) {
      revealed = undefined;
      return;
    }
    const current = nodes.get(selected ?? "") ?? nodes.get(plan.steps[0].name);
    for (const [name, node] of nodes) {
      const step = model?.steps.get(name);
      const counts = tally(model?.instances.get(name) ?? []);
      const caption = model && step ? model.caption(step) : plannedCaption(planned.get(name));
      const href = stepUrl(name);
      const look = [step?.state, caption, counts, href, node === current].join();
      if (look === node.look) continue;
      node.look = look;
      Object.assign(node.link, { href, title: `${name}\n${caption}`, tabIndex: node === current ? 0 : -1 });
      node.link.ariaCurrent = name === selected ? "true" : null;
      node.link.dataset.state = step?.state ?? "planned";
      patch(
        node.link,
        icon(step?.state ?? (planned.get(name)?.["for-each"] ? "stack" : "job")),
        h("span", {}, h("strong", {}, name), h("small", {}, caption)),
        counts.length > 0 &&
          h(
            "span",
            { class: "shares" },
            counts
              .toReversed()
              .map(([state, number]) => h("i", { "data-state": state, style: { "flex-grow": number } })),
          ),
      );
      map.colour(name, step?.state ?? "planned");
    }
    edges.mark(selected, (name) => model?.steps.get(name)?.state);
    const mayMove = !isHeld || !revealed || currentQuery().step;
    if (current && revealed !== current.place.name && mayMove) reveal(current.place);
    revealed = current?.place.name;
  }

  return show;
}

/** @param {PlannedStep | undefined} step */
function plannedCaption(step) {
  const condition = { always: "Always", failure: "On failure" }[step?.["run-if"] ?? ""];
  const wait = step?.wait && `Wait ${step.wait.until ? "until a time" : `for ${step.wait.run ?? step.wait.for}`}`;
  const work = step?.task || wait || (step?.pipeline && `Pipeline ${step.pipeline}`) || (step?.approval && "Approval");
  return [step?.["for-each"] && "For each", condition, work].filter(Boolean).join(" · ") || "Inline task";
}
