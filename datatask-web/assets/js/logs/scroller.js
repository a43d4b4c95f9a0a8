// Scrolls through any number of lines, which may wrap, and of which only those in view exist.

import { h, patch } from "../dom.js";
import { Heights, ROW } from "./heights.js";

/** Browsers cap an element's height. Past this, a pixel of the scrollbar stands for several. */
const MAX_HEIGHT = 8_000_000;
const MAX_MEASURED = 5000;

export class Scroller {
  #rows = h("div", { class: "lines" });
  #spacer = h("div", {}, this.#rows);
  element = h("div", { class: "log-scroller", tabindex: 0, role: "region", "aria-label": "Log" }, this.#spacer);
  /** Whether it stays at the end as lines are added. */
  follows = true;
  #heights = new Heights();
  #total = 0;
  /** The pixels of the log that are above the view. */
  #y = 0;
  /** The line that keeps its place on the screen when those above it turn out to wrap. */
  #anchor = 0;
  /** Where this class last put the scrollbar, to tell its own moves from the reader's. */
  #scrolledTo = 0;

  /** @param {() => void} onMove */
  constructor(onMove) {
    const { element } = this;
    this.onMove = onMove;
    element.onscroll = () => {
      if (Math.abs(element.scrollTop - this.#scrolledTo) < 1) return;
      const range = this.#range();
      this.#scrolledTo = element.scrollTop;
      this.moveTo(element.scrollTop >= range - 1 ? Infinity : (element.scrollTop / range) * this.#lastY());
    };
    // Left to a scaled scrollbar, keys and wheels would jump over lines.
    element.onkeydown = (event) => {
      const page = (Math.floor(element.clientHeight / ROW) - 1) * ROW;
      const pixels = {
        ArrowDown: ROW,
        ArrowUp: -ROW,
        PageDown: page,
        PageUp: -page,
        " ": event.shiftKey ? -page : page,
        End: Infinity,
        Home: -Infinity,
      }[event.key];
      if (pixels === undefined) return;
      event.preventDefault();
      this.moveTo(this.#y + pixels);
    };
    element.addEventListener(
      "wheel",
      (event) => {
        const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
        if (this.#total * ROW <= MAX_HEIGHT || event.ctrlKey || isSideways) return;
        event.preventDefault();
        this.moveTo(this.#y + event.deltaY * (event.deltaMode ? ROW : 1));
      },
      { passive: false },
    );
    new ResizeObserver(() => onMove()).observe(element);
  }

  #lastY = () => Math.max(0, this.#heights.top(this.#total) - this.element.clientHeight);
  #range = () => Math.max(0, this.#spacer.offsetHeight - this.element.clientHeight);

  /** @param {number} y In pixels. */
  moveTo(y) {
    const from = this.#y;
    this.#y = Math.max(0, Math.min(y, this.#lastY()));
    this.follows = y >= this.#lastY();
    const isNear = this.#y > 0 && Math.abs(this.#y - from) <= this.element.clientHeight;
    this.#anchor = this.#heights.lineAt(isNear ? Math.max(from, this.#y) : this.#y);
    this.onMove();
  }

  /** @param {number} line */
  centre(line) {
    this.#y = Math.max(0, this.#heights.top(line) - Math.floor(this.element.clientHeight / ROW / 2) * ROW);
    this.follows = false;
    this.#anchor = line;
    this.onMove();
  }

  /** @param {number} line */
  isInView(line) {
    const top = this.#heights.top(line) - this.#y;
    return top >= 0 && top + ROW <= this.element.clientHeight;
  }

  /**
   * @param {number} total @param {(line: number) => HTMLElement} row
   * @returns {[first: number, end: number]} The lines that it drew.
   */
  draw(total, row) {
    const hasScrolled = Math.abs(this.element.scrollTop - this.#scrolledTo) >= 1 && total === this.#total;
    this.#total = total;
    this.#keepInside();
    // Enough lines to fill the view even if none wraps.
    const count = Math.ceil(this.element.clientHeight / ROW) + 1;
    const first = Math.max(0, Math.min(this.#heights.lineAt(this.#y), total - count));
    const end = Math.min(total, first + count);
    patch(
      this.#rows,
      Array.from({ length: end - first }, (_, index) => row(first + index)),
    );
    this.#measure(first, end);
    this.#keepInside();
    this.#spacer.style.height = `${Math.min(this.#heights.top(total), MAX_HEIGHT)}px`;
    this.#rows.style.translate = `0 ${Math.round(this.#heights.top(first) - this.#y)}px`;
    // A scroll whose event has yet to come must not be undone.
    if (!hasScrolled) this.#placeScrollbar();
    return [first, end];
  }

  #keepInside() {
    this.#y = this.follows ? this.#lastY() : Math.max(0, Math.min(this.#y, this.#lastY()));
  }

  /** @param {number} first @param {number} end */
  #measure(first, end) {
    if (this.#heights.measured > MAX_MEASURED) {
      this.#y -= this.#heights.top(first) - first * ROW;
      this.#heights.keepOnly(first, end);
    }
    for (const [index, row] of [...this.#rows.children].entries()) {
      const growth = this.#heights.set(first + index, row.clientHeight);
      if (first + index < this.#anchor) this.#y += growth;
    }
  }

  #placeScrollbar() {
    const wanted = (this.#y / (this.#lastY() || 1)) * this.#range();
    if (Math.abs(wanted - this.element.scrollTop) >= 1) this.element.scrollTop = wanted;
    this.#scrolledTo = this.element.scrollTop;
  }
}
