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

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${seconds < 10 ? Math.floor(ms / 100) / 10 : seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} m ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} m`;
}

/** @param {?string} [from] @param {?string} [to] Now, if it has not ended. */
export function elapsed(from, to) {
  if (!from) return "";
  if (to) return duration(Date.parse(to) - Date.parse(from));
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(from)) / 1000));
  return seconds ? duration(1000 * seconds) : "0 s";
}

/** @param {string} time */
export const absolute = (time) => DATE.format(new Date(time));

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
