// Puts a drawing's nodes, edges and controls on the page, and keeps the nodes' looks up to date.

import { h, patch } from "../dom.js";
import { count, numeral } from "../format.js";
import { icon } from "../ui/icons.js";
import { iconButton, shares } from "../ui/widgets.js";
import { go } from "../urls.js";
import { drawEdges } from "./edges.js";
import { neighbour } from "./keys.js";
import { minimap } from "./minimap.js";
import { viewport } from "./viewport.js";

/** @typedef {import("./graph.js").Scene} Scene */

const MANY_NODES = 12;

/** @param {HTMLElement} element @param {import("../types.js").Drawing} drawing @param {string} noun */
export function draw(element, drawing, noun) {
  const { "step-width": width, "step-height": height } = drawing;
  const places = drawing.boxes.flatMap((box) => box.steps);
  const nodes = new Map(
    places.map((place) => {
      const style = { left: `${place.x}px`, top: `${place.y}px`, width: `${width}px`, height: `${height}px` };
      const link = h("a", { class: "node", "data-name": place.name, draggable: "false", style });
      return [place.name, { place, link, shown: "" }];
    }),
  );
  const names = new Set(nodes.keys());
  const edges = drawEdges(drawing);
  const view = viewport(drawing, [edges.element, [...nodes.values()].map(({ link }) => link)]);
  const map = minimap(drawing, view);

  view.element.onkeydown = (event) => {
    const from = nodes.get(/** @type {HTMLElement} */ (event.target).dataset.name ?? "");
    if (!from || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    event.preventDefault();
    const to = nodes.get(neighbour(event.key, from.place, drawing)?.name ?? "");
    if (!to) return;
    to.link.focus({ preventScroll: true });
    go(to.link.href, { replace: true });
  };

  const extent = h("p", { class: "extent quiet" });
  const hadFocus = element.contains(document.activeElement);
  element.style.setProperty("--drawn", `${drawing.height}px`);
  element.replaceChildren();
  patch(
    element,
    places.length > MANY_NODES && finder(noun, [...names], (name) => go(nodes.get(name)?.link.href ?? "")),
    view.element,
    map.element,
    extent,
    zoomButtons(element, view),
  );

  // Once the reader has taken hold of the view, a run's progress no longer moves it.
  let isHeld = false;
  for (const type of ["pointerdown", "wheel", "keydown"])
    view.element.addEventListener(type, () => (isHeld = true), { passive: true });
  /** @type {string | undefined} */
  let revealed;

  /** @param {Scene} scene */
  function show({ look, selected, isChosen, of = 0 }) {
    if (!element.isConnected) {
      revealed = undefined;
      return;
    }
    patch(extent, of > nodes.size && `The nearest ${numeral(nodes.size)} of ${count(of, noun)}`);
    const current = nodes.get(selected ?? "") ?? nodes.get(places[0]?.name);
    for (const [name, node] of nodes) {
      const next = look(name);
      const shown = JSON.stringify([next, node === current, name === selected]);
      if (shown === node.shown) continue;
      node.shown = shown;
      node.link.tabIndex = node === current ? 0 : -1;
      node.link.ariaCurrent = name === selected ? "true" : null;
      fill(node.link, name, next);
      map.colour(name, next.state);
    }
    edges.mark(selected, (name) => nodes.get(name)?.link.dataset.state);
    if (!current || revealed === current.place.name) return;
    if (!revealed && hadFocus) current.link.focus({ preventScroll: true });
    if (!isHeld || !revealed || isChosen) view.reveal({ ...current.place, width, height });
    revealed = current.place.name;
  }

  return { show, names };
}

/** @param {HTMLAnchorElement} link @param {string} name @param {import("./graph.js").Look} look */
function fill(link, name, { state, caption, href, symbol = state, label = name, isStack = false, shares: tally }) {
  link.href = href;
  link.title = `${label}\n${caption}`;
  link.dataset.state = state;
  link.classList.toggle("folded", isStack);
  patch(
    link,
    icon(symbol),
    h("span", {}, h("strong", {}, label), h("small", {}, caption)),
    tally?.length ? shares(tally) : null,
  );
}

/** @param {string} noun @param {string[]} names @param {(name: string) => void} onFound */
function finder(noun, names, onFound) {
  const [label, list] = [`Find a ${noun}`, `${noun}-names`];
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, list, autocomplete: "off" });
  input.onchange = () => {
    const text = input.value.toLowerCase();
    const found = names.includes(input.value)
      ? input.value
      : names.find((name) => text && name.toLowerCase().includes(text));
    if (found) onFound(found);
  };
  const options = names.map((value) => h("option", { value }));
  return h("label", { class: "search" }, icon("search"), input, h("datalist", { id: list }, options));
}

/** @param {HTMLElement} element @param {ReturnType<typeof viewport>} view */
function zoomButtons(element, view) {
  const enlarge = iconButton("enlarge", "Fill the window", () => {
    enlarge.ariaPressed = String(element.classList.toggle("enlarged"));
  });
  element.onkeydown = (event) => {
    if (event.key === "Escape" && element.matches(".enlarged")) enlarge.click();
  };
  return h(
    "div",
    { class: "zoom" },
    iconButton("plus", "Zoom in", () => view.zoomBy(1.25)),
    iconButton("minus", "Zoom out", () => view.zoomBy(0.8)),
    iconButton("fit", "Fit the whole graph", view.fit),
    enlarge,
  );
}
