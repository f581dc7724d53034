// The dialog in which a class is chosen or typed.

import { byId, element, percent, span } from "#dom";
import { nameOf } from "#pieces";

const LISTED = 60;

/** A class with its colour and, if the model gave one, its probability. */
export function classRow({ label, probability }, classes) {
  const swatch = span("swatch");
  if (label) swatch.style.background = `oklch(0.8 0.1 ${classes.hue(label)})`;
  return [
    swatch,
    span("name", nameOf(label)),
    probability !== undefined && span("soft", percent(probability)),
  ];
}

/** Calls `onChoice` with a label, or with null for background; or else `onCancel`. */
export function pick(classes, guesses, onChoice, onCancel) {
  const [dialog, input, list] = ["picker", "search", "options"].map(byId);
  let [options, active] = [[], 0];

  function choose(option) {
    dialog.close();
    input.blur();
    onChoice(option.label);
  }
  function newRow({ label }) {
    const parts = label.map((part, at) => `${label.length > 1 ? `${classes.columns[at]} ` : ""}“${part}”`);
    return [span("name", `New class: ${parts.join(", ")}`)];
  }
  function highlight(index) {
    active = (index + options.length) % options.length;
    for (const [at, row] of [...list.children].entries()) row.ariaSelected = String(at === active);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }
  function search() {
    const { found, fresh } = classes.search(input.value, guesses);
    options = [...found.slice(0, LISTED), fresh].filter(Boolean);
    const row = (option) => (option.isNew ? newRow(option) : classRow(option, classes));
    list.replaceChildren(
      ...options.map((option) =>
        element("div", { role: "option", onclick: () => choose(option) }, ...row(option)),
      ),
    );
    highlight(0);
  }

  input.value = "";
  input.placeholder =
    classes.columns.length > 1 ? "Search, or type a new verb, noun" : "Search, or type a new class";
  input.oninput = search;
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (step) highlight(active + step);
    else if (options[active]) choose(options[active]);
  };
  dialog.oncancel = () => {
    input.blur();
    onCancel();
  };
  dialog.onclick = (event) => {
    if (event.target !== dialog) return;
    dialog.close();
    dialog.oncancel();
  };
  dialog.showModal();
  search();
}
