// The lines between a drawing's boxes, and the frames around those that hold several steps.

import { svg } from "../dom.js";

const NOT_RUN = ["blocked", "skipped", "cancelled"];

/** A curve that is level at each point, and an arrowhead that stops short of the box. @param {number[][]} points */
function arrow(points) {
  const [tipX, tipY] = points[points.length - 1];
  let [x0, y0] = points[0];
  let path = `M${x0} ${y0}`;
  for (const [x, y] of [...points.slice(1, -1), [tipX - 12, tipY]]) {
    const middle = (x0 + x) / 2;
    path += `C${middle} ${y0} ${middle} ${y} ${x} ${y}`;
    [x0, y0] = [x, y];
  }
  return svg("g", {}, svg("path", { d: path }), svg("path", { class: "head", d: `M${x0} ${y0 - 4}l8 4l-8 4z` }));
}

/** @param {import("../types.js").Drawing} drawing */
export function drawEdges({ width, height, boxes, edges }) {
  const paths = edges.map(({ points }) => arrow(points));
  const frames = boxes
    .filter(({ steps }) => steps.length > 1)
    .map(({ x, y, width, height }) => svg("rect", { x, y, width, height, rx: 12 }));
  const element = svg(
    "svg",
    { class: edges.length > 100 ? "edges many" : "edges", width, height, "aria-hidden": "true" },
    frames,
    paths,
  );

  /** @param {string | undefined} selected @param {(step: string) => string | undefined} stateOf */
  function mark(selected, stateOf) {
    const chosen = boxes.findIndex(({ steps }) => steps.some(({ name }) => name === selected));
    const isUnreached = boxes.map(({ steps }) => steps.every(({ name }) => NOT_RUN.includes(stateOf(name) ?? "")));
    edges.forEach(({ from, to }, index) => {
      paths[index].classList.toggle("near", from === chosen || to === chosen);
      paths[index].classList.toggle("unreached", isUnreached[to]);
    });
  }

  return { element, mark };
}
