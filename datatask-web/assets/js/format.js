// Times, durations and counts as people read them.

import { h } from "./dom.js";

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

const ROUND_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200,
  21600,
];

/** As the command line writes it. @param {number} ms */
export function duration(ms) {
  if (ms < 60_000) return `${(Math.max(0, ms) / 1000).toFixed(1)}s`;
  const [seconds, minutes, hours, days] = [1000, 60_000, 3_600_000, 86_400_000].map((unit) => Math.floor(ms / unit));
  /** @type {[number, string][]} */
  const units = [
    [days, days === 1 ? "day" : "days"],
    [hours % 24, "h"],
    [minutes % 60, "m"],
    [seconds % 60, "s"],
  ];
  const largest = units.findIndex(([number]) => number);
  return units
    .slice(largest, largest + 2)
    .filter(([number]) => number)
    .map(([number, unit]) => number + unit)
    .join(" ");
}

/** For a chart's axis, whose marks are at round lengths. @param {number} ms */
export const roundDuration = (ms) => (ms < 1000 ? `${ms}${ms ? "ms" : ""}` : duration(ms).replace(".0s", "s"));

/** The round length that cuts `ms` into at most `pieces`. @param {number} ms @param {number} pieces */
export const roundStep = (ms, pieces) =>
  1000 *
  (ROUND_SECONDS.find((seconds) => 1000 * seconds * pieces >= ms) ?? 86_400 * Math.ceil(ms / pieces / 86_400_000));

/** @param {?string} [from] @param {?string} [to] Now, if it has not ended. */
export function elapsed(from, to) {
  if (!from) return "";
  if (to) return duration(Date.parse(to) - Date.parse(from));
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(from)) / 1000));
  return seconds ? roundDuration(1000 * seconds) : "0s";
}

/** @param {string} time */
export const absolute = (time) => DATE.format(new Date(time));

/** As a clock read in the time's own zone, such as a schedule's. @param {string} time */
export const wallClock = (time) => time.slice(0, 16).replace("T", " ");

/** @param {string} time */
export function relative(time) {
  const ms = Date.parse(time) - Date.now();
  const unit = UNITS.find(([, size]) => Math.abs(ms) >= size);
  if (unit) return RELATIVE.format(Math.round(ms / unit[1]), unit[0]);
  return ms > 1000 ? `in ${Math.round(ms / 1000)} s` : "just now";
}

/** @param {string} time */
export const ago = (time) => h("time", { datetime: time, title: absolute(time) }, relative(time));

/** In the reader's zone; the tooltip has it as it was given. @param {string} time */
export const at = (time) => h("time", { datetime: time, title: time }, absolute(time));

/** Whether it is for another time than the moment at which it was asked for. @param {import("./types.js").RunSummary} run */
export const isForOwnTime = (run) =>
  run.trigger !== "manual" || Math.abs(Date.parse(run["created-at"]) - Date.parse(run["scheduled-time"])) > 10_000;

/** @param {number} number */
export const numeral = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Text that starts with a path or an image's name stays as it is. @param {string} text */
export const capitalised = (text) => text.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);
