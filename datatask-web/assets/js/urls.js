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
export const here = (changes) => url(currentPath() || "./", { ...currentQuery(), ...changes });

/** @param {string} id @param {Query} [query] */
export const runUrl = (id, query) => url(`runs/${id}`, query);

/**
 * A name goes in the query if a path would lose some of it, as it would the workspace's own folder, `.`.
 * @param {string} section @param {string} key @param {string} name @param {Query} [query]
 */
function namedUrl(section, key, name, query) {
  const segments = name.split("/");
  if (segments.some((segment) => /^\.{0,2}$/.test(segment))) return url(section, { [key]: name, ...query });
  return url(`${section}/${segments.map(encodeURIComponent).join("/")}`, query);
}

/** @param {string} target @param {Query} [query] */
export const targetUrl = (target, query) => namedUrl("catalog", "target", target, query);

/** @param {string} name */
export const datasetUrl = (name) => namedUrl("datasets", "name", name);

/** Shows another page. @param {string} to @param {{replace?: boolean}} [options] */
export function go(to, { replace = false } = {}) {
  if (replace || new URL(to, base).href === location.href) history.replaceState(null, "", to);
  else history.pushState(null, "", to);
  redraw();
}

/** Has the page drawn again, after a change that the URL does not hold. */
export const redraw = () => void dispatchEvent(new PopStateEvent("popstate"));
