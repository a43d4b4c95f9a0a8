// Pans and zooms a drawing. It scrolls as any element does, so wheels, touch and keys need no code.

import { h } from "../dom.js";

/** @typedef {import("../types.js").Rectangle} Rectangle */

/** Below this scale names are hard to read, so a graph never opens smaller. */
const READABLE = 0.7;
const MAX_SCALE = 1.5;
const DRAG_PIXELS = 4;

/** @param {{width: number, height: number}} size @param {import("../dom.js").Child} content */
export function viewport({ width, height }, content) {
  const canvas = h("div", { class: "canvas", style: { width: `${width}px`, height: `${height}px` } }, content);
  const scaled = h("div", { class: "scaled" }, canvas);
  const element = h("div", { class: "viewport" }, scaled);
  let scale = 0;

  const fitting = () => Math.min(1, (element.offsetWidth - 2) / width, (element.offsetHeight - 2) / height);

  /** @param {number} wanted */
  function setScale(wanted) {
    scale = Math.min(MAX_SCALE, Math.max(Math.min(fitting(), 0.3), wanted));
    canvas.style.transform = `scale(${scale})`;
    Object.assign(scaled.style, { width: `${width * scale}px`, height: `${height * scale}px` });
    element.classList.toggle("distant", scale < 0.4);
  }

  /** The part of the drawing that is in view. @returns {Rectangle} */
  const visible = () => ({
    x: (element.scrollLeft - scaled.offsetLeft) / scale,
    y: (element.scrollTop - scaled.offsetTop) / scale,
    width: element.clientWidth / scale,
    height: element.clientHeight / scale,
  });

  /** @param {number} x @param {number} y */
  const centre = (x, y) => element.scrollTo(x * scale - element.clientWidth / 2, y * scale - element.clientHeight / 2);

  /** Keeps the point at (`left`, `top`) of the view in place. @param {number} factor */
  function zoomBy(factor, left = element.clientWidth / 2, top = element.clientHeight / 2) {
    const { x, y } = visible();
    const [pointX, pointY] = [x + left / scale, y + top / scale];
    setScale(scale * factor);
    element.scrollTo(pointX * scale - left, pointY * scale - top);
  }

  /** @param {Rectangle} box */
  function reveal(box) {
    if (scale < READABLE) setScale(fitting() >= READABLE ? fitting() : 0.85);
    const view = visible();
    const isInView =
      box.x >= view.x &&
      box.y >= view.y &&
      box.x + box.width <= view.x + view.width &&
      box.y + box.height <= view.y + view.height;
    if (!isInView) centre(box.x + box.width / 2, box.y + box.height / 2);
  }

  element.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = element.getBoundingClientRect();
      zoomBy(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 120), event.clientX - left, event.clientY - top);
    },
    { passive: false },
  );

  /** @type {{x: number, y: number} | undefined} */
  let grip;
  element.onpointerdown = (event) => {
    const isOnScrollbar =
      event.target === element && (event.offsetX >= element.clientWidth || event.offsetY >= element.clientHeight);
    const isDrag = event.pointerType === "mouse" && event.button === 0 && !isOnScrollbar;
    grip = isDrag ? { x: event.clientX + element.scrollLeft, y: event.clientY + element.scrollTop } : undefined;
  };
  element.onpointermove = (event) => {
    if (!grip || !event.buttons) return;
    const [left, top] = [grip.x - event.clientX, grip.y - event.clientY];
    // Once captured, the release is no click on a step.
    if (Math.hypot(left - element.scrollLeft, top - element.scrollTop) > DRAG_PIXELS)
      element.setPointerCapture(event.pointerId);
    if (element.hasPointerCapture(event.pointerId)) element.scrollTo(left, top);
  };
  element.onpointerup = () => (grip = undefined);

  return { element, scaled, visible, centre, reveal, zoomBy, fit: () => setScale(fitting()) };
}
