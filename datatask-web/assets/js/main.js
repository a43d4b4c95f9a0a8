// Starts the dashboard.

import { codeOf, get, messageOf, server } from "./api.js";
import { patch } from "./dom.js";
import { follow } from "./live.js";
import { signIn } from "./pages/sign-in.js";
import { watchHealth } from "./ui/health.js";
import { empty } from "./ui/notices.js";
import { topBar } from "./ui/top-bar.js";
import { startRouter } from "./router.js";

const main = /** @type {HTMLElement} */ (document.getElementById("main"));

/** A fragment never reaches a server's log. It leaves the address bar before anything else is done. */
function takeTokenFromUrl() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token === undefined) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  // Not form encoding: in a token, `+` is itself.
  return new URLSearchParams(`token=${token.replace(/[+&]/g, encodeURIComponent)}`).get("token") ?? "";
}

async function start() {
  const token = takeTokenFromUrl();
  const info = await get("info").catch(async (error) => {
    if (codeOf(error) !== "unauthorized") throw error;
    await signIn(main, token);
    return get("info");
  });
  Object.assign(server, info);
  const showConnection = topBar();
  follow(startRouter(main), showConnection);
  watchHealth();
}

addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
start().catch((error) => patch(main, empty("alert", "The dashboard cannot start", messageOf(error))));
