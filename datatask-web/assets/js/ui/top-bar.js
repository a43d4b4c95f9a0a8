// The bar above every page.

import { request, server } from "../api.js";
import { h, patch } from "../dom.js";
import { currentPath } from "../urls.js";
import { icon } from "./icons.js";
import { iconButton } from "./widgets.js";

/** @typedef {import("../live.js").Connection} Connection */

const SECTIONS = [
  ["./", "Overview"],
  ["catalog", "Catalog"],
  ["runs", "Runs"],
  ["schedules", "Schedules"],
  ["datasets", "Datasets"],
  ["alerts", "Alerts"],
  ["pools", "Pools"],
];

const CONNECTIONS = { live: "Live", reconnecting: "Reconnecting…", stopped: "Not live" };

/** @returns {(connection: Connection) => void} What to call when the connection comes or goes. */
export function topBar() {
  /** @type {Connection} */
  let connection = { state: "live" };
  function render() {
    const { state, reason } = connection;
    const section = currentPath().split("/")[0] || "./";
    patch(
      /** @type {HTMLElement} */ (document.getElementById("top")),
      h("button", { class: "button skip", onclick: () => document.getElementById("main")?.focus() }, "Skip to content"),
      h(
        "a",
        { class: "brand", href: "./", "aria-label": "DataTask", title: `DataTask ${server.version}` },
        h("img", { src: "assets/icon.svg", alt: "", width: 24, height: 24 }),
        h("span", {}, "DataTask"),
      ),
      h(
        "nav",
        { "aria-label": "Sections" },
        SECTIONS.map(([path, label]) => h("a", { href: path, "aria-current": path === section && "page" }, label)),
      ),
      h(
        "div",
        { class: "tools" },
        server["read-only"] && h("span", { class: "badge", "data-state": "pending" }, icon("lock"), "Read-only"),
        h(
          "span",
          {
            class: "connection",
            role: "status",
            title: reason,
            "data-state": state === "live" ? "succeeded" : "warning",
          },
          CONNECTIONS[state],
        ),
        h("a", { class: "quiet optional", href: "api/openapi.json" }, "API"),
        iconButton("theme", "Switch between light and dark", switchTheme),
        server.user && signedIn(server.user),
        server.session && h("button", { class: "button", onclick: signOut }, "Sign out"),
      ),
    );
  }
  let shownPath = "";
  function follow() {
    render();
    if (shownPath !== currentPath()) revealSection();
    shownPath = currentPath();
  }
  addEventListener("popstate", follow);
  follow();
  return (value) => {
    connection = value;
    render();
  };
}

/** On a phone the sections scroll sideways. */
const revealSection = () =>
  document.querySelector("#top [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

/** @param {import("../types.js").User} user */
const signedIn = ({ name, role, groups }) =>
  h(
    "span",
    { class: "user", title: groups.length > 0 && `Groups: ${groups.join(", ")}` },
    icon("person"),
    h("span", {}, name),
    h("span", { class: "quiet roomy" }, role),
  );

/** Choosing what the system prefers goes back to following the system. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = theme === system ? "" : theme;
  localStorage.setItem("datatask-theme", dataset.theme);
}

async function signOut() {
  await request("session", { method: "DELETE" });
  location.reload();
}
