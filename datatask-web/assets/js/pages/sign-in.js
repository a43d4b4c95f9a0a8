// Asks for the token.

import { messageOf, posting, request } from "../api.js";
import { h, patch } from "../dom.js";
import { field } from "../ui/dialog.js";
import { notice } from "../ui/notices.js";

/** @param {HTMLElement} main @param {string} [given] A token to try first. @returns {Promise<void>} Once signed in. */
export function signIn(main, given) {
  return new Promise((resolve) => {
    // With no name, it cannot be sent by anything but this script.
    const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
    const refusal = h("div", { role: "alert" });
    const form = h(
      "form",
      { class: "card sign-in" },
      h("img", { src: "assets/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", {}, "Sign in to DataTask"),
      h("p", { class: "quiet" }, "Enter your token."),
      field("Token", input),
      refusal,
      h("button", { class: "button primary" }, "Sign in"),
    );

    /** @param {string} token */
    const submit = (token) =>
      request("session", posting({ token })).then(
        () => resolve(),
        (error) => patch(refusal, notice("failed", messageOf(error))),
      );
    form.onsubmit = (event) => {
      event.preventDefault();
      submit(input.value);
    };
    document.title = "Sign in · DataTask";
    main.replaceChildren(form);
    input.focus();
    if (given) submit(given);
  });
}
