// Whether a dataset is up to date.

import { h } from "../dom.js";
import { ago, at, shortId } from "../format.js";
import { badge } from "../ui/widgets.js";
import { runUrl } from "../urls.js";

/** @typedef {import("../types.js").Dataset} Dataset */

/** One with no `max-age` is neither fresh nor stale. @param {Dataset} dataset */
export const freshness = (dataset) => (dataset.stale ? "stale" : dataset["stale-at"] ? "fresh" : "updated");

/** @param {Dataset} dataset */
export const freshnessBadge = (dataset) => badge(freshness(dataset));

/** @param {Dataset} dataset */
export const staleTime = ({ stale, "stale-at": time }) => time && [stale ? "Went stale " : "Goes stale ", ago(time)];

/** @param {import("../types.js").DatasetUpdate} update */
export const producerLink = ({ run, target, step }) =>
  h("a", { href: runUrl(run, { step }) }, `${target} `, h("code", {}, shortId(run)));

/** @param {import("../types.js").DatasetUpdate} update */
export const dataTime = (update) => h("span", { class: "unbroken" }, at(update["scheduled-time"]));
