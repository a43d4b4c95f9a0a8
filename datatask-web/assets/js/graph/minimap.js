// The whole of a drawing in small, while only part of it is in view.

import { svg } from "../dom.js";

const [MAX_WIDTH, MAX_HEIGHT, MIN_SIDE] = [200, 130, 28];

/** @param {import("../types.js").Drawing} drawing @param {ReturnType<typeof import("./viewport.js").viewport>} view */
export function minimap({ width, height, boxes, "step-width": stepWidth, "step-height": stepHeight }, view) {
  const scale = Math.min(MAX_WIDTH / width, MAX_HEIGHT / height);
  const steps = new Map(
    boxes
      .flatMap((box) => box.steps)
      .map(({ name, x, y }) => [name, svg("rect", { x, y, width: stepWidth, height: stepHeight })]),
  );
  const frame = svg("rect", { class: "frame" });
  const element = svg(
    "svg",
    {
      class: "minimap",
      viewBox: `0 0 ${width} ${height}`,
      preserveAspectRatio: "none",
      width: Math.max(MIN_SIDE, width * scale),
      height: Math.max(MIN_SIDE, height * scale),
      "aria-hidden": "true",
    },
    [...steps.values()],
    frame,
  );

  function update() {
    if (!view.element.isConnected) return;
    const visible = view.visible();
    element.classList.toggle("needed", visible.width < width - 4 || visible.height < height - 4);
    for (const [name, value] of Object.entries(visible))
      if (Number.isFinite(value)) frame.setAttribute(name, String(value));
  }
  view.element.addEventListener("scroll", update);
  const observer = new ResizeObserver(update);
  observer.observe(view.element);
  observer.observe(view.scaled);

  element.onpointerdown = element.onpointermove = (event) => {
    if (!event.buttons) return;
    const box = element.getBoundingClientRect();
    view.centre(((event.clientX - box.left) / box.width) * width, ((event.clientY - box.top) / box.height) * height);
  };

  /** @param {string} step @param {string} state */
  const colour = (step, state) => steps.get(step)?.setAttribute("data-state", state);
  return { element, colour };
}
