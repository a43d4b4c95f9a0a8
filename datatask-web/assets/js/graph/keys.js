// Where an arrow key leads in a graph.

/** @typedef {import("../types.js").Place} Place */

/**
 * Up and down keep to the column. Left and right go along the row of a grid, or else along an edge.
 * @param {string} key @param {Place} from @param {import("../types.js").Drawing} drawing
 * @returns {Place | undefined}
 */
export function neighbour(key, from, { boxes, edges }) {
  const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [0, 0];
  const isAhead = (/** @type {Place} */ { x, y }) => dx * (x - from.x) + dy * (y - from.y) > 0;
  const own = boxes.findIndex(({ steps }) => steps.includes(from));
  const alongEdges = edges
    .filter((edge) => edge.from === own || edge.to === own)
    .flatMap((edge) => boxes[edge.from === own ? edge.to : edge.from].steps);
  const ahead = boxes.flatMap(({ steps }) => steps).filter(isAhead);
  const joined = dx
    ? [...boxes[own].steps.filter(({ y }) => y === from.y), ...alongEdges].filter(isAhead)
    : ahead.filter(({ x }) => x === from.x);
  const distance = (/** @type {Place} */ { x, y }) => Math.hypot(x - from.x, y - from.y);
  return (joined.length ? joined : ahead).sort((a, b) => distance(a) - distance(b))[0];
}
