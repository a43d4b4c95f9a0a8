// Orders and counts the states of steps, parts and datasets.

/** @typedef {import("./types.js").Tally} Tally */

/** What most needs looking at comes first. */
const STATES = [
  "failed",
  "stale",
  "warned",
  "running",
  "cancelled",
  "blocked",
  "pending",
  "succeeded",
  "fresh",
  "skipped",
  "updated",
];

/** @template {{state: string}} T @param {T[]} items @returns {T[]} */
export const urgentFirst = (items) => items.toSorted((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state));

/** @param {Record<string, number>} counts @returns {Tally} */
export const tallyOf = (counts) =>
  Object.entries(counts)
    .filter(([, number]) => number)
    .sort(([a], [b]) => STATES.indexOf(a) - STATES.indexOf(b));

/** @param {{state: string}[]} items */
export function tally(items) {
  /** @type {Record<string, number>} */
  const counts = {};
  for (const { state } of items) counts[state] = (counts[state] ?? 0) + 1;
  return tallyOf(counts);
}

/** @param {Tally} counts */
export const total = (counts) => counts.reduce((sum, [, number]) => sum + number, 0);
