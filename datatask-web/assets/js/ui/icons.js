// Line icons on a 16-pixel grid. Each state has a shape of its own, so none depends on its colour.

import { svg } from "../dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

const TICK = `${RING}M5.3 8.2l1.9 1.9l3.6-4`;
const CLOCK = `${RING}M8 4.8v3.4l2.2 1.3`;
const WARNING = "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.6v.1";
const PERSON = "M8 2.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 1 0 0-5.5M2.75 13.75a5.25 4 0 0 1 10.5 0";
const DRUM = "M2.75 4a5.25 2 0 1 0 10.5 0a5.25 2 0 1 0-10.5 0v8a5.25 2 0 0 0 10.5 0v-8M2.75 8a5.25 2 0 0 0 10.5 0";

/** @type {Record<string, string>} */
const PATHS = {
  succeeded: TICK,
  kept: TICK,
  fresh: TICK,
  failed: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2zM5.9 5.9l4.2 4.2m0-4.2l-4.2 4.2",
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  pending: RING,
  queued: CLOCK,
  late: CLOCK,
  stale: "M4 2h8M4 14h8M5 2v2.5l6 7v2.5M11 2v2.5l-6 7v2.5",
  blocked: `${RING}M3.7 3.7l8.6 8.6`,
  skipped: "M3 4l4 4l-4 4M9 4l4 4l-4 4",
  cancelled: `${RING}M6.2 6.2h3.6v3.6h-3.6z`,
  warned: WARNING,
  alert: WARNING,
  approval: PERSON,
  person: PERSON,
  updated: DRUM,
  dataset: DRUM,
  chart: "M2.5 2.5v11h11M6 10.5v-3M9 10.5v-6M12 10.5v-4",
  bell: "M2.75 11.5h10.5l-1.25-2v-3.25a4 4 0 0 0-8 0v3.25zM6.75 13.75h2.5",
  folder: "M1.75 3.5h4.25l1.5 1.75h6.75v7.5h-12.5z",
  wrap: "M2.5 3.5h11M2.5 8h8.75a2.25 2.25 0 0 1 0 4.5h-2.75M10 10.75l-1.75 1.75l1.75 1.75M2.5 12.5h3",
  pipeline: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8h2.5M10.5 4h-2.5v8h2.5",
  job: "M8 1.5l5.75 3.25v6.5l-5.75 3.25l-5.75-3.25v-6.5zM2.25 4.75l5.75 3.25l5.75-3.25M8 8v6.5",
  service: `${RING}M1.75 8h12.5M8 1.75c-3.5 3.5-3.5 9 0 12.5c3.5-3.5 3.5-9 0-12.5`,
  stack: "M8 2l6 3l-6 3l-6-3zM2 8l6 3l6-3M2 11l6 3l6-3",
  calendar: "M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v2.5M10.5 2v2.5",
  list: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1",
  play: "M4.5 2.75l8.5 5.25l-8.5 5.25z",
  pause: "M5.5 3v10M10.5 3v10",
  retry: "M2.5 8a5.5 5.5 0 1 0 1.7-4l-1.7 1.7M2.5 2.5v3.2h3.2",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.3 10.3l3.5 3.5",
  download: "M8 2v8M4.8 7l3.2 3.2l3.2-3.2M2.5 13.5h11",
  up: "M4 10l4-4l4 4",
  down: "M4 6l4 4l4-4",
  right: "M6 4l4 4l-4 4",
  top: "M3 2.5h10M8 13.5v-8M4.8 8.5l3.2-3.2l3.2 3.2",
  bottom: "M4 3.5l4 4l4-4M4 8.5l4 4l4-4",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6v-3.5h3.5M10 2.5h3.5v3.5M13.5 10v3.5h-3.5M6 13.5h-3.5v-3.5",
  enlarge: "M9.5 2.5h4v4M13.5 2.5l-4.5 4.5M6.5 13.5h-4v-4M2.5 13.5l4.5-4.5",
  theme: "M13.5 9.5a5.8 5.8 0 1 1-7-7a5.2 5.2 0 0 0 7 7",
  lock: "M3.5 7h9v6.5h-9zM5.5 7v-2a2.5 2.5 0 0 1 5 0v2",
};

/** @param {string} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] ?? RING }),
  );

/** @param {string | undefined} kind A definition's kind; none if its file is invalid. */
export const kindIcon = (kind) => icon(kind === "deployment" ? "service" : (kind ?? "alert"));
