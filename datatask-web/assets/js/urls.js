// Where things are. Each URL is relative to the document's base, which is the host's prefix.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

// The base is written relative to the first URL, so it must be fixed before the URL changes.
export const base = new URL(document.baseURI);
document.querySelector("base")?.setAttribute("href", base.href);

/** @param {string} path @param {Query} [query] Empty values are left out. */
export function url(path, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const search = new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]));
  return pairs.length ? `${path}?${search}` : path;
}

export const currentPath = () => location.pathname.slice(base.pathname.length).replace(/\/+$/, "");

/** @returns {Record<string, string | undefined>} */
export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

/** This page, with another query. @param {Query} changes */
export const here = (changes) => url(currentPath() || "catalog", { ...currentQuery(), ...changes });

/** @param {string} id @param {Query} [query] */
export const runUrl = (id, query) => url(`runs/${id}`, query);

/** The workspace's own folder is `.`, which a path cannot hold. @param {string} target */
export const targetUrl = (target) =>
  target === "." ? url("catalog", { target }) : `catalog/${target.split("/").map(encodeURIComponent).join("/")}`;

/** Shows another page. @param {string} to @param {{replace?: boolean}} [options] */
export function go(to, { replace = false } = {}) {
  if (replace || new URL(to, base).href === location.href) history.replaceState(null, "", to);
  else history.pushState(null, "", to);
  dispatchEvent(new PopStateEvent("popstate"));
}
