// A graph that the server lays out: of steps, of parts or of datasets.

import { codeOf, messageOf } from "../api.js";
import { h, patch, uniqueKey } from "../dom.js";
import { capitalised } from "../format.js";
import { empty } from "../ui/notices.js";
import { draw } from "./drawing.js";

/**
 * How one node is shown. `symbol` defaults to the state's, and `label` to the node's name.
 * @typedef {{state: string, caption: string, href: string, symbol?: string, label?: string,
 *   isStack?: boolean, shares?: import("../types.js").Tally}} Look
 */
/**
 * @typedef {object} Scene
 * @property {() => Promise<import("../types.js").Drawing>} drawing
 * @property {string} identity `drawing` is called again when this changes.
 * @property {(name: string) => Look} look
 * @property {string} [selected]
 * @property {boolean} [isChosen] Whether the reader selected it, and so wants it brought into view.
 * @property {number} [of] How many nodes there are, if the drawing may hold only the nearest.
 * @property {import("../dom.js").Child} [instead] What to offer if the graph is too large to draw.
 */

/**
 * A large drawing takes a while, so the rest of the page does not wait for it.
 * @param {string} noun What a node stands for.
 */
export function graphView(noun) {
  const element = h(
    "section",
    { class: "card graph", key: uniqueKey(), "aria-label": `Graph of ${noun}s. Arrow keys move between them.` },
    h("p", { class: "loading" }, "Drawing the graph…"),
  );
  /** @type {Scene} */
  let scene;
  /** @type {{text: string, view: ReturnType<typeof draw>} | undefined} */
  let drawn;
  let asked = "";

  async function load() {
    const mine = (asked = scene.identity);
    try {
      const drawing = await scene.drawing();
      const text = JSON.stringify(drawing);
      if (mine !== asked || text === drawn?.text) return;
      drawn = { text, view: draw(element, drawing, noun) };
      drawn.view.show(scene);
    } catch (error) {
      if (mine === asked) showFailure(error);
    }
  }

  /** @param {unknown} error */
  function showFailure(error) {
    const isTooLarge = codeOf(error) === "graph-too-large";
    const title = isTooLarge ? "Too large to draw" : "The graph cannot be shown";
    const action = isTooLarge ? scene.instead : h("button", { class: "button", onclick: load }, "Try again");
    drawn = undefined;
    element.replaceChildren();
    patch(element, h("div", { class: "undrawn" }, empty("pipeline", title, capitalised(messageOf(error)), action)));
  }

  /** @param {Scene} next */
  function show(next) {
    scene = next;
    if (scene.identity !== asked) load();
    drawn?.view.show(scene);
  }

  return { element, show, names: () => drawn?.view.names };
}
