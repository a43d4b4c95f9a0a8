// Follows the server's events while the tab is in view.

/** @typedef {import("./types.js").RunEvent} RunEvent */

const RECONNECT_MS = 3000;

/** Whether a list of runs would show it. @param {RunEvent} event */
export const isOfWholeRun = (event) => event.type.startsWith("run-");

/**
 * A browser allows six connections to a server, so a hidden tab gives its own up.
 * @param {(event?: RunEvent) => void} onChange Called with no event when anything may have changed.
 * @param {(isLive: boolean) => void} onConnection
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
      onConnection(true);
      onChange();
    };
    source.onmessage = (event) => onChange(JSON.parse(event.data));
    source.addEventListener("lagged", () => onChange());
    // The browser itself gives up after a proxy's error page.
    source.onerror = () => {
      source?.close();
      onConnection(false);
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
