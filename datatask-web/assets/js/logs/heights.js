// Where each line of a log starts. A line counts as one row high until it has been seen to wrap.

/** In pixels, as in logs.css. */
export const ROW = 20;

export class Heights {
  /** The pixels past one row, of the lines that wrap. @type {Map<number, number>} */
  #extra = new Map();

  get measured() {
    return this.#extra.size;
  }

  /** @param {number} line @param {number} height @returns {number} By how much the line grew. */
  set(line, height) {
    const extra = Math.max(0, height - ROW);
    const growth = extra - (this.#extra.get(line) ?? 0);
    if (extra) this.#extra.set(line, extra);
    else this.#extra.delete(line);
    return growth;
  }

  /** @param {number} line */
  top(line) {
    let top = line * ROW;
    for (const [wrapped, extra] of this.#extra) if (wrapped < line) top += extra;
    return top;
  }

  /** @param {number} y */
  lineAt(y) {
    let above = 0;
    for (const [line, extra] of [...this.#extra].sort(([a], [b]) => a - b)) {
      const top = line * ROW + above;
      if (y < top) break;
      if (y < top + ROW + extra) return line;
      above += extra;
    }
    return Math.floor((y - above) / ROW);
  }

  /** Forgets all lines but those from `first` to before `end`. @param {number} first @param {number} end */
  keepOnly(first, end) {
    for (const line of this.#extra.keys()) if (line < first || line >= end) this.#extra.delete(line);
  }
}
