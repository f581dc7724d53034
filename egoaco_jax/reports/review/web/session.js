// What the person is looking at, and what each command does with it.

import { drawAttention } from "#attention";
import { guessesFor } from "#classes";
import { byId, clamp, say } from "#dom";
import * as edits from "#edits";
import { showSaving, showSelection, showTime, showVideos } from "#panels";
import { pick } from "#picker";
import { indexAt, lengthOf, nameOf, overlap } from "#pieces";
import { Player } from "#player";
import { Timeline } from "#timeline";

export const CHOICES = 4;
const LEAD_IN = 5000; // A gap up to this long is played on the way to the next action.

export class Session {
  #place = 0; // A time within the selected piece.
  #addsFrom = null;
  marked = null; // The span of an action that is being added.
  showsAttention = false;

  constructor(works, classes) {
    Object.assign(this, { works, classes });
    this.player = new Player(() => this.#onTime());
    this.timeline = new Timeline(this);
  }

  get index() {
    return indexAt(this.work.pieces, this.#place);
  }

  get piece() {
    return this.work.pieces[this.index];
  }

  get choices() {
    return this.#otherGuesses().slice(0, CHOICES);
  }

  #otherGuesses() {
    return guessesFor(this.work, this.piece).filter(
      ({ label }) => nameOf(label) !== nameOf(this.piece.label),
    );
  }

  open(work) {
    this.work = work;
    location.replace(`#${work.video.key}`); // A reload comes back to this video.
    this.cancel();
    this.player.open(work);
    this.timeline.open(work);
    const first = work.pieces.findIndex((piece) => !piece.checked);
    this.#goTo(Math.max(first, 0), false);
  }

  openNext(step) {
    this.open(this.works.at((this.works.indexOf(this.work) + step) % this.works.length));
  }

  refresh() {
    showVideos(this);
    showSelection(this);
    showSaving(this.works);
    showTime(this);
    this.timeline.draw();
  }

  #onTime() {
    const { time } = this.player;
    if (this.#addsFrom !== null) {
      const [start, last] = [this.#addsFrom, time].sort((a, b) => a - b);
      this.marked = { start, stop: this.work.snap(last, 1) };
      this.timeline.draw();
    }
    showTime(this);
    this.timeline.reveal({ start: time, stop: time });
    this.timeline.drawPlayhead();
    this.showAttention();
  }

  showAttention() {
    drawAttention(this.work, this.player.time, this.showsAttention, () => this.showAttention());
  }

  toggleAttention() {
    if (!this.work.video.attention) throw new edits.Refusal("This model has no attention to show.");
    this.showsAttention = !this.showsAttention;
    byId("show-attention").ariaPressed = String(this.showsAttention);
    this.showAttention();
  }

  select(index) {
    this.#place = this.work.pieces[index].start;
    this.refresh();
  }

  /** Selects an unchecked piece or, from a short gap, the draft that it leads up to. */
  #goTo(index, plays = true) {
    const [first, next] = this.work.pieces.slice(index, index + 2);
    const leadsIn = !first.label && next?.label && !next.checked && lengthOf(first) <= LEAD_IN;
    this.select(leadsIn ? index + 1 : index);
    const span = { start: first.start, stop: this.piece.stop };
    this.timeline.reveal(span);
    if (plays) this.player.play(span.start, span.stop);
    else this.player.seek(span.start);
  }

  /** Plays the selected piece, from the start of a short gap before it that is still to be checked. */
  replay() {
    const before = this.work.pieces[this.index - 1];
    const leadsIn =
      this.piece.label && before && !before.label && !before.checked && lengthOf(before) <= LEAD_IN;
    this.timeline.reveal(this.piece);
    this.player.play((leadsIn ? before : this.piece).start, this.piece.stop);
  }

  /** To the neighbour or, if the playhead has gone on beyond it, to the piece at the playhead. */
  step(side) {
    const here = indexAt(this.work.pieces, this.player.time);
    const isFar = Math.abs(here - this.index) > 1;
    this.select(isFar ? here : clamp(this.index + side, 0, this.work.pieces.length - 1));
    this.timeline.reveal(this.piece);
    this.player.seek(this.piece.start);
  }

  nextUnchecked(from = this.piece.stop) {
    const { pieces } = this.work;
    const later = pieces.findIndex((piece) => !piece.checked && piece.stop > from);
    const index = later < 0 ? pieces.findIndex((piece) => !piece.checked) : later;
    if (index >= 0) return this.#goTo(index);
    this.player.pause();
    const hasMore = this.works.some((work) => work.progress < 1);
    say(hasMore ? "This video is all checked. V opens the next." : "Every video is checked. Save the CSV.");
  }

  /** Again without an edit between, it goes to the next most doubtful. */
  mostDoubtful() {
    const drafts = this.work.pieces.filter((piece) => piece.label && !piece.checked);
    if (!drafts.length) throw new edits.Refusal("This video has no drafts of actions left.");
    drafts.sort((a, b) => a.confidence - b.confidence);
    this.doubted = drafts[this.doubted === this.piece ? (drafts.indexOf(this.piece) + 1) % drafts.length : 0];
    this.select(this.work.pieces.indexOf(this.doubted));
    this.replay();
  }

  edit(tops, place = this.#place) {
    this.work.apply(tops, place);
    this.#place = place;
    this.refresh();
  }

  accept() {
    const { piece, player } = this;
    const seen = [...player.played(), { start: player.time, stop: player.time + 1 }];
    if (piece.label && !piece.checked && !seen.some((span) => overlap(span, piece) > 0)) {
      say("This action has not been on screen yet. Here it is.");
      return player.play(piece.start, piece.stop);
    }
    const tops = edits.accept(this.work.pieces, this.index, player.played());
    if (!piece.label && !piece.checked && !tops.some((top) => lengthOf(top) === lengthOf(piece))) {
      say("A gap is accepted as far as it has been played. X makes all of it background.");
    }
    this.edit(tops);
    this.nextUnchecked(piece.label ? piece.stop : piece.start);
  }

  relabel(label) {
    this.edit(edits.label(this.piece, label), this.piece.start);
  }

  choose(number) {
    if (this.choices[number]) this.relabel(this.choices[number].label);
  }

  pickLabel() {
    this.player.pause();
    pick(
      this.classes,
      this.#otherGuesses(),
      (label) => this.relabel(label),
      () => this.cancel(),
    );
  }

  /** The frame on screen becomes the first or the last. A checked action beside it is not made longer. */
  setEdge(edge) {
    const { work, index, piece, player } = this;
    if (!piece.label) throw new edits.Refusal("Select an action first. To mark one in a gap, use Add.");
    const beside = work.pieces[edge === "start" ? index - 1 : index + 1];
    const time = work.snap(player.time, edge === "start" ? 0 : 1);
    this.edit(edits.moveEdge(work.pieces, index, edge, time, beside?.checked && beside.label), player.time);
  }

  split() {
    const piece = this.work.pieces[indexAt(this.work.pieces, this.player.time)];
    this.edit(edits.split(piece, this.player.time), piece.start);
  }

  merge() {
    this.edit(edits.merge(this.work.pieces, this.index));
  }

  /** Once at an action's first frame, and again at its last. */
  add() {
    if (this.#addsFrom !== null) return this.addMarked();
    this.#addsFrom = this.player.time;
    this.#onTime();
    say("Now go to the action's last frame, and press A again. Esc cancels.");
  }

  addMarked() {
    const span = this.marked;
    this.#addsFrom = null;
    this.player.pause();
    if (!lengthOf(span)) return this.cancel();
    const onChoice = (label) => {
      this.cancel();
      this.edit(edits.label(span, label), span.start);
    };
    pick(this.classes, guessesFor(this.work, span), onChoice, () => this.cancel());
  }

  cancel() {
    [this.#addsFrom, this.marked] = [null, null];
    this.timeline.draw();
  }

  /** `direction` is "undo" or "redo". */
  travel(direction) {
    const place = this.work[direction]();
    if (place === null) throw new edits.Refusal(`There is nothing to ${direction} in this video.`);
    this.#place = place;
    this.refresh();
    this.player.seek(place);
  }
}
