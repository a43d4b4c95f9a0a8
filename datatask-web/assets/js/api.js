// Talks to the server.

import { url } from "./urls.js";

/** @typedef {import("./urls.js").Query} Query */

export class ApiError extends Error {
  /** @param {string} code The API's `error`. @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** What `api/info` said. @type {import("./types.js").Info} */
export const server = {
  version: "",
  "read-only": true,
  "token-required": false,
  role: "viewer",
  user: null,
  session: false,
};

const ROLES = ["viewer", "operator", "admin"];

/** It only hides controls: the server checks each request itself. @param {import("./types.js").Role} role */
export const may = (role) => ROLES.indexOf(server.role) >= ROLES.indexOf(role);

/** @param {string[]} [groups] Those that an approval asks. */
export const mayDecide = (groups = []) =>
  may("admin") || (may("operator") && (!groups.length || groups.some((group) => server.user?.groups.includes(group))));

/** @param {string} path @param {RequestInit} [options] @returns {Promise<Response>} */
export async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new ApiError("unreachable", "The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ApiError(
    body.error ?? "unreachable",
    body.message ?? `The server answered with status ${response.status}.`,
  );
}

/** @param {string} path @param {Query} [query] @returns {Promise<any>} */
export const get = async (path, query) => (await request(url(`api/${path}`, query))).json();

/** @param {string} path @param {Query} query @returns {Promise<{items: any[], hasMore: boolean}>} */
export async function getPage(path, query) {
  const response = await request(url(`api/${path}`, query));
  return { items: await response.json(), hasMore: /rel="next"/.test(response.headers.get("link") ?? "") };
}

/** Schedules and triggers, by id. @param {string} [target] @returns {Promise<import("./types.js").Starter[]>} */
export async function getStarters(target) {
  const lists = await Promise.all([get("schedules", { target }), get("triggers", { target })]);
  return lists.flat().sort((a, b) => (a.id < b.id ? -1 : 1));
}

/** @param {object} body @param {string} [key] An idempotency key. @returns {RequestInit} */
export const posting = (body, key) => ({
  method: "POST",
  headers: { "content-type": "application/json", ...(key && { "idempotency-key": key }) },
  body: JSON.stringify(body),
});

/** @param {string} path @param {object} body @param {string} [key] @returns {Promise<any>} */
export const post = async (path, body, key) => (await request(`api/${path}`, posting(body, key))).json();

/** With it, a second click or a second try starts no second run. */
export const newKey = () => `dashboard-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

/** @param {unknown} error @returns {string | undefined} */
export const codeOf = (error) => (error instanceof ApiError ? error.code : undefined);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
