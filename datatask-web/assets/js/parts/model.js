// The parts of one attempt: what the pages ask about them.

import { capitalised, elapsed } from "../format.js";
import { tally, urgentFirst } from "../states.js";

/** @typedef {import("../types.js").Part} Part */

export class Parts {
  /** @param {Part[]} parts */
  constructor(parts) {
    this.urgentFirst = urgentFirst(parts);
    this.byId = new Map(parts.map((part) => [part.id, part]));
    this.tally = tally(parts);
    /** Its parts and edges. Reports only add to them, so the graph is the same while this is. */
    this.size = parts.reduce((sum, { after }) => sum + 1 + after.length, 0);
  }

  /** @param {Part} part */
  parents({ after }) {
    return after.flatMap((id) => this.byId.get(id) ?? []);
  }

  /** @param {Part} part */
  children({ id }) {
    return this.urgentFirst.filter(({ after }) => after.includes(id));
  }
}

/** Its id, less the kind that the id starts with. @param {Part} part */
export const partName = ({ id, kind }) => (kind && id.startsWith(`${kind}.`) ? id.slice(kind.length + 1) : id);

/** @param {Part} part */
export const partDuration = ({ state, "started-at": start, "finished-at": end }) =>
  end || state === "running" ? elapsed(start, end) : "";

/** One short line, which always says the state in words. @param {Part} part */
export const partCaption = (part) =>
  [capitalised(part.kept ? "kept" : part.state), part.kind, !part.kept && partDuration(part)]
    .filter(Boolean)
    .join(" · ");
