// A modal form.

import { messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { notice } from "./notices.js";

/** @typedef {import("../dom.js").Child} Child */

/**
 * It stays open, with the reason, if `submit` throws.
 * @param {{title: string, body: Child, action: string, isDangerous?: boolean, submit: () => Promise<void>}} options
 */
export function openDialog({ title, body, action, isDangerous, submit }) {
  const refusal = h("div", { role: "alert" });
  const confirm = h("button", { class: isDangerous ? "button danger" : "button primary" }, action);
  const close = h("button", { class: "button", type: "button", onclick: () => dialog.close() }, "Close");
  const form = h("form", {}, h("h2", { id: "dialog-title" }, title), body, refusal, h("footer", {}, confirm, close));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    try {
      await submit();
      dialog.close();
    } catch (error) {
      patch(refusal, notice("failed", messageOf(error)));
    }
    confirm.ariaBusy = null;
  };
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} label @param {HTMLElement} input @param {string | false} [hint] */
export const field = (label, input, hint) =>
  h("label", { class: "field" }, h("span", {}, label, hint && h("small", { class: "quiet" }, ` ${hint}`)), input);

/** @param {Record<string, ?string>} defaults @param {Record<string, string>} [earlier] Values to start from. */
export function paramFields(defaults, earlier = {}) {
  const params = Object.entries(defaults).map(([name, fallback]) => {
    const value = Object.hasOwn(earlier, name) ? earlier[name] : (fallback ?? "");
    const input = h(value.includes("\n") ? "textarea" : "input", {
      name: `param-${name}`,
      required: fallback === null,
      autocomplete: "off",
      spellcheck: "false",
    });
    input.value = value;
    return { name, fallback, input };
  });
  return {
    fields: params.map(({ name, fallback, input }) => field(name, input, fallback === null && "required")),
    /** A default may hold a `${{ }}`, whereas a value that is sent is literal. */
    edited: () =>
      Object.fromEntries(
        params.filter(({ fallback, input }) => input.value !== fallback).map(({ name, input }) => [name, input.value]),
      ),
  };
}

/** @param {string} title @param {"failed" | "warning"} tone @param {string} text */
export function showMessage(title, tone, text) {
  const footer = h("footer", {}, h("button", { class: "button", onclick: () => dialog.close() }, "Close"));
  const content = h("div", {}, h("h2", { id: "dialog-title" }, title), notice(tone, text), footer);
  const dialog = h(
    "dialog",
    { role: "alertdialog", "aria-labelledby": "dialog-title", onclose: () => dialog.remove() },
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
}
