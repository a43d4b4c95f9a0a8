// The lines of one attempt's log that have been fetched, near where it is being read.

import { get } from "../api.js";

/** @typedef {import("../types.js").LogLine} LogLine */
/** @typedef {import("../types.js").LogPage} LogPage */

const PAGE = 400;
const MAX_KEPT = 5000;

export class LogSource {
  total = 0;
  isKnown = false;
  /** @type {Map<number, LogLine>} */
  lines = new Map();
  /** The line numbers that are gone, if the log was cut. */
  cut = { from: 0, to: 0 };
  /** A page of huge lines is short, and then reading ahead would take long. */
  #readsAhead = true;

  /** @param {string} run @param {string} step @param {number} attempt */
  constructor(run, step, attempt) {
    this.path = `runs/${run}/logs`;
    this.query = { step, attempt };
  }

  /** @param {import("../urls.js").Query} query @returns {Promise<LogPage>} */
  request(query) {
    return get(this.path, { ...this.query, ...query });
  }

  /** @param {number} from */
  async fetch(from) {
    const { lines, next, total } = await this.request({ from, limit: PAGE });
    if (this.lines.size > MAX_KEPT) this.lines.clear();
    lines.forEach((line, index) => {
      const following = lines[index + 1]?.number ?? next;
      const isMoreOfCut = line.number >= this.cut.from && following === this.cut.to;
      if (following > line.number + 1 && !isMoreOfCut) this.cut = { from: line.number + 1, to: following };
      if (!isMoreOfCut) this.lines.set(line.number, line);
    });
    this.#readsAhead = lines.length === PAGE || next >= total;
    this.total = Math.max(this.total, total);
    this.isKnown = true;
    return next > from;
  }

  /** @param {number} number */
  isCut(number) {
    return number >= this.cut.from && number < this.cut.to;
  }

  /** Where to fetch from, if any line from `first` to before `end` is missing. @param {number} first @param {number} end */
  gap(first, end) {
    const isMissing = (/** @type {number} */ number) => number >= 0 && !this.lines.has(number) && !this.isCut(number);
    for (let number = first; number < end; number++) {
      if (!isMissing(number)) continue;
      let from = number;
      while (this.#readsAhead && from > number - PAGE / 2 && isMissing(from - 1)) from--;
      return from;
    }
    return undefined;
  }
}
