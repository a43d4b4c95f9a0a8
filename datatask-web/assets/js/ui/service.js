// A service's state and address.

import { get, messageOf } from "../api.js";
import { h } from "../dom.js";
import { capitalised, numeral } from "../format.js";
import { paced } from "../live.js";
import { redraw } from "../urls.js";
import { badge, panel, table } from "./widgets.js";

/** @typedef {import("../types.js").ServiceStatus} ServiceStatus */

/** A backend may be slow to answer, so no page waits for it. */
export class Service {
  /** Null if it is not deployed. @type {ServiceStatus | null | undefined} */
  #status;
  #error = "";

  /** @param {string} target */
  constructor(target) {
    this.refresh = paced(async () => {
      try {
        this.#status = (await get("service", { target })).status;
        this.#error = "";
      } catch (error) {
        this.#error = capitalised(messageOf(error));
      }
      redraw();
    });
  }

  state() {
    const status = this.#status;
    if (this.#error) return h("span", { class: "quiet", title: this.#error }, "State unknown");
    if (!status) return h("span", { class: "quiet" }, status === null ? "Not deployed" : "Checking…");
    const ready = status.replicas.filter((replica) => replica.ready).length;
    const text = `${numeral(ready)} of ${numeral(status.desired)} ready`;
    return ready >= status.desired ? badge("succeeded", text) : badge(ready ? "warned" : "failed", text);
  }

  /** They are text, since the server does not know their scheme, or whether the reader can reach them. */
  addresses() {
    const addresses = this.#status?.addresses ?? [];
    return (
      addresses.length > 0 &&
      h(
        "span",
        { class: "chips" },
        addresses.map((text) => h("code", { class: "chip" }, text)),
      )
    );
  }

  replicas() {
    const rows = (this.#status?.replicas ?? []).map(({ name, ready, restarts, message }) =>
      h(
        "tr",
        { key: name },
        h("td", {}, h("code", {}, name), message && h("p", { class: "wrong" }, capitalised(message))),
        h("td", {}, ready ? badge("succeeded", "Ready") : badge("warned", "Not ready")),
        h("td", { class: "number roomy" }, numeral(restarts)),
      ),
    );
    const none = h("p", { class: "quiet none" }, this.#error || "None. “datatask deploy” starts them.");
    return panel("Replicas", rows.length ? table([["Name"], ["State"], ["Restarts", "number roomy"]], rows) : none);
  }
}
