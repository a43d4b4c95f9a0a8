// Builds and updates elements. Text only ever becomes text nodes: nothing here parses HTML.

/** @typedef {Node | string | number | null | undefined | false | readonly any[]} Child */
/** @typedef {Record<string, any>} Attributes */

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

/**
 * `key` gives an element an identity for `patch`, and `style` is an object of CSS properties.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} [attributes] @param {...Child} children @returns {SVGElement} */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element @param {Attributes} attributes @param {Child[]} children @returns {T}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name === "key") element.dataset.key = value;
    else if (name === "style") for (const key in value) element.style.setProperty(key, value[key]);
    else if (name.startsWith("on")) Reflect.set(element, name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {any[]} children @returns {Node[]} */
function nodes(children) {
  return children
    .flat(9)
    .filter((child) => child === 0 || child)
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/** @param {any} node @returns {string | undefined} */
const keyOf = (node) => node.dataset?.key;

/**
 * Makes `parent` hold `children`, reusing the nodes that it has, so that live updates keep the
 * focus, the selection and what was typed. An element that lives on needs a key of its own,
 * and must be one of `children` itself: `h` would take it off the page.
 * @param {Element} parent @param {...Child} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  /** @type {Map<string | undefined, Node>} */
  const keyed = new Map();
  for (const old of [...parent.children]) {
    if (keyOf(old) === undefined) continue;
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let cursor = parent.firstChild;
  for (const next of wanted) {
    // Whatever stands before a keyed element goes, since moving that would reset its scrolling.
    const same = keyed.get(keyOf(next));
    while (same && cursor && keyOf(cursor) === undefined) cursor = drop(cursor);
    const isAlike = cursor?.nodeName === next.nodeName && keyOf(cursor) === undefined && keyOf(next) === undefined;
    const old = same ?? (isAlike ? cursor : null);
    if (old && old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old ?? next, cursor);
    if (old && old !== next) morph(old, next);
  }
  while (cursor) cursor = drop(cursor);
}

/** @param {ChildNode} node @returns {?ChildNode} The node after it. */
function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {any} old @param {any} next */
function morph(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  patch(old, [...next.childNodes]);
}

let lastKey = 0;

/** A key that no other element has. */
export const uniqueKey = () => `#${++lastKey}`;

/** Tells those who use a screen reader. @param {string} text */
export function announce(text) {
  document.getElementById("announcer")?.replaceChildren(text);
}
