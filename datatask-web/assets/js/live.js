// Follows the server's events while the tab is in view.

/** @typedef {import("./types.js").RunEvent} RunEvent */
/** @typedef {{state: "live" | "reconnecting" | "stopped", reason?: string}} Connection */

const RECONNECT_MS = 3000;

/** The errors that end a stream but may pass. */
const PASSING = ["shut-down", "store-unavailable"];

/** Whether a list of runs would show it. @param {RunEvent} event */
export const isOfWholeRun = (event) => event.type.startsWith("run-");

/** @param {RunEvent} event */
export const isOfDatasets = (event) => event.type === "datasets-updated";

/**
 * A browser allows six connections to a server, so a hidden tab gives its own up.
 * @param {(event?: RunEvent) => void} onChange Called with no event when anything may have changed.
 * @param {(connection: Connection) => void} onConnection
 */
export function follow(onChange, onConnection) {
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;

  function connect() {
    clearTimeout(timer);
    source?.close();
    if (document.hidden) return;
    source = new EventSource("api/events");
    source.onopen = () => {
      onConnection({ state: "live" });
      onChange();
    };
    source.onmessage = (event) => onChange(JSON.parse(event.data));
    source.addEventListener("lagged", () => onChange());
    source.addEventListener("end", (event) => {
      const { error, message } = JSON.parse(event.data);
      if (PASSING.includes(error)) return;
      source?.close();
      onConnection({ state: "stopped", reason: message });
    });
    // The browser itself gives up after a proxy's error page.
    source.onerror = () => {
      source?.close();
      onConnection({ state: "reconnecting" });
      timer = setTimeout(connect, RECONNECT_MS);
    };
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", () => source?.close());
  addEventListener("pageshow", (event) => event.persisted && connect());
  connect();
}

/**
 * Runs `work` one at a time, and once more if it was asked for meanwhile. It rests for longer than
 * the work took, so that a busy or huge run cannot keep the server busy.
 * @param {() => Promise<void>} work Must not throw.
 * @returns {() => Promise<void>}
 */
export function paced(work) {
  let isBusy = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      const began = performance.now();
      await work();
      await new Promise((resolve) => setTimeout(resolve, Math.max(250, 2 * (performance.now() - began))));
    }
    isBusy = false;
  };
}
