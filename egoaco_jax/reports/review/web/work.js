// One video's timeline: the model's draft, what a person has made of it, and the way back.

import { action, gap, joined, lengthOf, overlay } from "#pieces";

const UNDO_STEPS = 500;

export class Work {
  #past = [];
  #future = [];
  #savedDigest = "";

  constructor(video, reviewId) {
    this.video = video;
    this.key = `egoaco-review-1/${reviewId}/${video.key}`;
    this.start = this.snap(1000 * video.start);
    this.stop = this.snap(1000 * video.stop);
    const drafted = video.segments.map(({ start, stop, guesses }) => ({
      ...action(this.snap(1000 * start), this.snap(1000 * stop), guesses[0][0], false),
      confidence: guesses[0][1],
      guesses,
    }));
    this.draft = overlay([gap(this.start, this.stop)], drafted);
    this.truth = video.truth.map(([start, stop, label]) => action(1000 * start, 1000 * stop, label));
    this.restore();
  }

  /** The start of the nearest frame, or of one `frames` later. */
  snap(time, frames = 0) {
    const { fps } = this.video;
    return Math.round(((Math.round((time * fps) / 1000) + frames) * 1000) / fps);
  }

  /** `place` is where the person was, to which undoing returns. */
  apply(tops, place) {
    const pieces = overlay(this.pieces, tops);
    const isSame = (piece, index) => String(stored(piece)) === String(stored(this.pieces[index]));
    const isUnchanged = (piece, index) => piece === this.pieces[index] || isSame(piece, index);
    if (pieces.length === this.pieces.length && pieces.every(isUnchanged)) return;
    this.#past.push({ pieces: this.pieces, place });
    this.#past.splice(0, this.#past.length - UNDO_STEPS);
    this.#future = [];
    this.#set(pieces);
    this.#store();
  }

  undo = () => this.#travel(this.#past, this.#future);
  redo = () => this.#travel(this.#future, this.#past);

  #travel(from, to) {
    const step = from.pop();
    if (!step) return null;
    to.push({ pieces: this.pieces, place: step.place });
    this.#set(step.pieces);
    this.#store();
    return step.place;
  }

  #set(pieces) {
    this.pieces = pieces;
    const checked = pieces.filter((piece) => piece.checked);
    const drafts = pieces.filter((piece) => piece.label && !piece.checked);
    this.labelled = checked.filter((piece) => piece.label);
    this.watched = joined(checked);
    this.draftsLeft = drafts.length;
    this.progress = sum(this.watched.map(lengthOf)) / lengthOf(this);
    // A video in which the model has found nothing is as doubtful as any.
    const isBlank = this.draft.every((piece) => !piece.label) && this.progress < 1;
    this.doubt = isBlank ? 1 : sum(drafts.map((piece) => 1 - piece.confidence)) / (drafts.length || 1);
    this.digest = digestOf([...this.labelled, ...this.watched]);
  }

  get isUnsaved() {
    return this.digest !== this.#savedDigest;
  }

  /** Records that a CSV holds these actions and watched spans, which by default are the present ones. */
  markSaved(rows = [...this.labelled, ...this.watched]) {
    this.#savedDigest = digestOf(rows);
    this.#store();
  }

  /** Reads the browser's storage. A new model's draft replaces all that the person has not worked on. */
  restore() {
    let kept = null;
    try {
      kept = JSON.parse(localStorage.getItem(this.key));
    } catch {
      this.isUnstored = true;
    }
    const pieces = (kept?.pieces ?? []).map(([start, stop, label, checked, confidence]) => ({
      ...action(start, stop, label, Boolean(checked)),
      edited: true,
      confidence,
    }));
    const holds = (piece) => piece.checked || piece.label || kept.model === this.video.model;
    [this.#past, this.#future, this.#savedDigest] = [[], [], kept?.saved ?? ""];
    this.#set(overlay(this.draft, pieces.filter(holds)));
  }

  #store() {
    const pieces = this.pieces.filter((piece) => piece.checked || piece.edited).map(stored);
    const kept = { model: this.video.model, saved: this.#savedDigest, pieces };
    try {
      localStorage.setItem(this.key, JSON.stringify(kept));
      this.isUnstored = false;
    } catch {
      this.isUnstored = true;
    }
  }
}

const stored = (piece) => [piece.start, piece.stop, piece.label, Number(piece.checked), piece.confidence];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** FNV-1a, to tell whether rows are those of the last CSV without storing them twice. */
function digestOf(rows) {
  const text = rows.map(({ start, stop, label }) => `${start},${stop},${label?.join("\t")}`).join("\n");
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return text && `${text.length}:${hash}`;
}
