// Where an arrow key leads in a graph.

/** @typedef {import("../types.js").Place} Place */

/**
 * Up and down keep to the column. Left and right go along the row of a grid, or else along an edge.
 * @param {string} key @param {Place} from @param {Place[]} places
 * @param {Map<string, import("../types.js").PlannedStep>} planned
 * @returns {Place | undefined}
 */
export function neighbour(key, from, places, planned) {
  const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [0, 0];
  const ahead = places.filter(({ x, y }) => dx * (x - from.x) + dy * (y - from.y) > 0);
  const needs = (/** @type {Place} */ step) => planned.get(step.name)?.dependencies ?? [];
  const isJoined = (/** @type {Place} */ to) =>
    needs(to).includes(from.name) ||
    needs(from).includes(to.name) ||
    (to.y === from.y && String(needs(to)) === String(needs(from)));
  const joined = dx ? ahead.filter(isJoined) : ahead.filter(({ x }) => x === from.x);
  const distance = (/** @type {Place} */ { x, y }) => Math.hypot(x - from.x, y - from.y);
  return (joined.length ? joined : ahead).sort((a, b) => distance(a) - distance(b))[0];
}
