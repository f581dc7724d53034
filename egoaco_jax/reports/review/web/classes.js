// The classes that a person can choose from: the model's, the dataset's, and those typed in.

import { indexAt, nameOf, overlap, within } from "#pieces";

export const tidy = (text) =>
  text
    .normalize("NFC")
    .replace(/[\s\p{Cc}\u200b]+/gu, " ")
    .trim();
export const folded = (text) => tidy(text).toLowerCase();
const keyOf = (label) => label.join("\t").toLowerCase();
const GOLDEN_ANGLE = 137.508;

export class Classes {
  #known = new Map();

  /** `columns` is ["verb", "noun"] or ["label"]. */
  constructor(columns, labels, works) {
    this.columns = columns;
    this.works = works;
    for (const label of labels) this.#entry(label);
  }

  #entry(label) {
    const key = keyOf(label);
    if (!this.#known.has(key))
      this.#known.set(key, { label, hue: (210 + this.#known.size * GOLDEN_ANGLE) % 360 });
    return this.#known.get(key);
  }

  hue = (label) => this.#entry(label).hue;

  /** A label in the spelling that its class already has, or null for background. */
  spelt(parts) {
    if (parts.every((part, at) => folded(part) === "background" || (at > 0 && !tidy(part)))) return null;
    const label = parts.map(tidy);
    return this.#known.get(keyOf(label))?.label ?? label;
  }

  all() {
    for (const work of this.works) for (const piece of work.labelled) this.#entry(piece.label);
    // True labels may be of the other kind.
    return [...this.#known.values()]
      .map(({ label }) => label)
      .filter((label) => label.length === this.columns.length);
  }

  /** What can be chosen for the typed text: the model's guesses, the other classes, and a new one. */
  search(text, guesses) {
    const typed = folded(text.replaceAll(",", " "));
    const guessed = new Set(guesses.map(({ label }) => keyOf(label)));
    const others = this.all().filter((label) => !guessed.has(keyOf(label)));
    others.sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
    const ranked = [[], [], []];
    for (const option of [...guesses, ...others.map((label) => ({ label })), { label: null }]) {
      const name = folded(nameOf(option.label).replaceAll(",", " "));
      const words = typed.split(" ");
      if (name === typed) ranked[0].push(option);
      else if (words.every((word) => ` ${name}`.includes(` ${word}`))) ranked[1].push(option);
      else if (words.every((word) => name.includes(word))) ranked[2].push(option);
    }
    const label = ranked[0].length ? null : this.#parsed(tidy(text));
    return { found: ranked.flat(), fresh: label && { label, isNew: true } };
  }

  /** A pair is divided at a comma, or else after a known verb, or else after its first word. */
  #parsed(text) {
    if (this.columns.length === 1) return text ? this.spelt([text]) : null;
    const verbs = this.all().map(([verb]) => verb);
    const lengths = verbs
      .filter((verb) => folded(text).startsWith(`${folded(verb)} `))
      .map((verb) => verb.length);
    const at = text.includes(",") ? text.indexOf(",") : Math.max(text.indexOf(" "), ...lengths);
    const parts = [text.slice(0, at), text.slice(at + 1)].map(tidy);
    const isWhole = at > 0 && parts.every(Boolean) && folded(parts[0]) !== "background";
    return isWhole ? this.spelt(parts) : null;
  }
}

/** The model's likeliest classes for a span, from the drafts in it or else from those beside it. */
export function guessesFor(work, span) {
  const inside = within(work.draft, span).filter((piece) => piece.label);
  const at = indexAt(work.draft, span.start);
  const beside = [work.draft[at - 1], work.draft[at + 1]].filter((piece) => piece?.label);
  const weights = new Map();
  const total = inside.reduce((sum, piece) => sum + overlap(piece, span), 0);
  for (const piece of inside.length ? inside : beside) {
    const share = inside.length ? overlap(piece, span) / total : 1;
    for (const [label, probability] of piece.guesses) {
      const weight = (weights.get(keyOf(label))?.weight ?? 0) + share * probability;
      weights.set(keyOf(label), { label, weight, probability: inside.length ? weight : undefined });
    }
  }
  return [...weights.values()].sort((a, b) => b.weight - a.weight);
}
