// Scrolls through any number of rows, of which only those in view exist.

import { h } from "../dom.js";

/** In pixels, as in logs.css. */
const ROW = 20;
/** Browsers cap an element's height. Past this, a pixel of the scrollbar stands for several. */
const MAX_HEIGHT = 8_000_000;

export class Scroller {
  rows = h("div", { class: "lines" });
  #spacer = h("div", {}, this.rows);
  element = h("div", { class: "log-scroller", tabindex: 0, role: "region", "aria-label": "Log" }, this.#spacer);
  /** Whether it stays at the end as rows are added. */
  follows = true;
  #total = 0;
  /** The row at the top, with its fraction. */
  #top = 0;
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
      this.follows = element.scrollTop >= range - 1;
      this.#top = this.follows ? this.#lastTop() : (element.scrollTop / range) * this.#lastTop();
      onMove();
    };
    // Left to a scaled scrollbar, keys and wheels would jump over rows.
    element.onkeydown = (event) => {
      const page = Math.floor(this.#height()) - 1;
      const rows = {
        ArrowDown: 1,
        ArrowUp: -1,
        PageDown: page,
        PageUp: -page,
        " ": event.shiftKey ? -page : page,
        End: Infinity,
        Home: -Infinity,
      }[event.key];
      if (rows === undefined) return;
      event.preventDefault();
      this.moveTo(this.#top + rows);
    };
    element.addEventListener(
      "wheel",
      (event) => {
        if (
          this.#total * ROW <= MAX_HEIGHT ||
          event.ctrlKey ||
          event.shiftKey ||
          Math.abs(event.deltaX) > Math.abs(event.deltaY)
        )
          return;
        event.preventDefault();
        this.moveTo(this.#top + (event.deltaMode ? event.deltaY : event.deltaY / ROW));
      },
      { passive: false },
    );
    new ResizeObserver(() => onMove()).observe(element);
  }

  #height = () => this.element.clientHeight / ROW;
  #lastTop = () => Math.max(0, this.#total - this.#height());
  #range = () => Math.max(0, this.#spacer.offsetHeight - this.element.clientHeight);

  /** @param {number} top */
  moveTo(top) {
    this.#top = Math.max(0, Math.min(top, this.#lastTop()));
    this.follows = top >= this.#lastTop();
    this.onMove();
  }

  /** @param {number} row */
  centre(row) {
    this.moveTo(Math.min(Math.round(row - this.#height() / 2), this.#lastTop() - 0.01));
  }

  /** @param {number} total @returns {[first: number, end: number]} The rows to put in `rows`. */
  layOut(total) {
    const hasScrolled = Math.abs(this.element.scrollTop - this.#scrolledTo) >= 1 && total === this.#total;
    this.#total = total;
    this.#spacer.style.height = `${Math.min(total * ROW, MAX_HEIGHT)}px`;
    this.#top = this.follows ? this.#lastTop() : Math.min(this.#top, this.#lastTop());
    // A scroll whose event has yet to come must not be undone.
    if (!hasScrolled) {
      const wanted = (this.#top / (this.#lastTop() || 1)) * this.#range();
      if (Math.abs(wanted - this.element.scrollTop) >= 1) this.element.scrollTop = wanted;
      this.#scrolledTo = this.element.scrollTop;
    }
    const first = Math.floor(this.#top);
    this.rows.style.translate = `0 ${Math.round((first - this.#top) * ROW)}px`;
    return [first, Math.min(total, Math.ceil(this.#top + this.#height()))];
  }
}
