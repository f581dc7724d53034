// The part of the video that the lanes show, and what the mouse does on them.

import { byId, clamp } from "#dom";
import { drawConfidence, drawOverview, drawPieces, drawRuler, drawTruth } from "#drawing";
import { moveEdge } from "#edits";
import { indexAt, lengthOf, nameOf, overlay } from "#pieces";

const GRIP = 7; // Pixels from a boundary within which it can be taken.
const CLICK = 4; // A click may move this far.
const SHORTEST_VIEW = 1000;
const PIECES_IN_FIRST_VIEW = 12;

export class Timeline {
  #lanes = byId("lanes");
  #request = 0;
  #preview = null; // The pieces as they would be if the drag ended now.
  #isDragging = false;
  #overviewOf = null;

  constructor(session) {
    this.session = session;
    const lanes = this.#lanes;
    lanes.addEventListener("pointerdown", (event) => this.#press(event));
    lanes.addEventListener("pointermove", (event) => this.#hover(event));
    lanes.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    byId("pieces").addEventListener("dblclick", () => session.replay());
    byId("whole").addEventListener("pointerdown", (event) => this.#pressOverview(event));
    new ResizeObserver(() => {
      this.#overviewOf = null;
      this.draw();
    }).observe(lanes);
  }

  open(work) {
    this.work = work;
    document.body.classList.toggle("has-truth", work.truth.length > 0);
    this.show(work.start, (lengthOf(work) * PIECES_IN_FIRST_VIEW) / work.draft.length);
  }

  show(start, length = lengthOf(this.view)) {
    const { work } = this;
    const shown = Math.min(Math.max(length, SHORTEST_VIEW), lengthOf(work));
    const first = clamp(start, work.start, work.stop - shown);
    this.view = { start: first, stop: first + shown };
    Object.assign(this.#lanes.dataset, this.view);
    this.draw();
  }

  zoom(factor, around = clamp(this.session.player.time, this.view.start, this.view.stop)) {
    const length = Math.max(lengthOf(this.view) / factor, SHORTEST_VIEW);
    this.show(around - ((around - this.view.start) * length) / lengthOf(this.view), length);
  }

  /** Scrolls only if the start of `span`, or an end that would fit, is out of sight. */
  reveal(span) {
    const length = lengthOf(this.view);
    const stop = Math.min(span.stop, span.start + 0.8 * length);
    if (!this.#isDragging && (span.start < this.view.start || stop > this.view.stop)) {
      this.show(span.start - 0.15 * length);
    }
  }

  draw() {
    this.#request ||= requestAnimationFrame(() => {
      this.#request = 0;
      const { view, work } = this;
      const { classes, piece, marked } = this.session;
      const pieces = this.#preview?.pieces ?? work.pieces;
      drawRuler(view);
      drawPieces(view, pieces, this.#preview?.selected ?? piece, marked, classes);
      drawConfidence(view, work.draft);
      drawTruth(view, work.truth, classes);
      if (this.#overviewOf !== work.pieces) drawOverview(work, classes);
      this.#overviewOf = work.pieces;
      const [left, width] = [view.start - work.start, lengthOf(view)].map(
        (x) => `${(100 * x) / lengthOf(work)}%`,
      );
      Object.assign(byId("window").style, { left, width });
      this.drawPlayhead();
    });
  }

  drawPlayhead() {
    byId("playhead").style.left =
      `${(100 * (this.session.player.time - this.view.start)) / lengthOf(this.view)}%`;
  }

  #timeAt(event, lane = this.#lanes, span = this.view) {
    const { left, width } = lane.getBoundingClientRect();
    return clamp(
      span.start + ((event.clientX - left) / width) * lengthOf(span),
      this.work.start,
      this.work.stop,
    );
  }

  /** The piece under the pointer and, near a boundary, the action and edge that a drag would move. */
  #hit(event) {
    const { pieces } = this.work;
    const time = this.#timeAt(event);
    const under = indexAt(pieces, time);
    const { start, stop, label } = pieces[under];
    const grip = Math.min((GRIP * lengthOf(this.view)) / this.#lanes.clientWidth, (stop - start) / 3);
    const side = time - start <= grip ? -1 : Number(stop - time <= grip);
    if (side && label) return { under, index: under, edge: side < 0 ? "start" : "stop" };
    if (side && pieces[under + side]?.label)
      return { under, index: under + side, edge: side < 0 ? "stop" : "start" };
    return { under };
  }

  #hover(event) {
    if (this.#isDragging || event.target.id !== "pieces") return;
    const { under, edge } = this.#hit(event);
    const { label } = this.work.pieces[under];
    event.target.title = nameOf(label);
    event.target.style.cursor = edge ? "col-resize" : label ? "pointer" : "crosshair";
  }

  #press(event) {
    if (event.button) return;
    const { session, work } = this;
    const [hit, time] = [event.target.id === "pieces" ? this.#hit(event) : {}, this.#timeAt(event)];
    const scrub = (moved) => session.player.seek(this.#timeAt(moved));
    if (hit.under !== undefined) session.select(hit.index ?? hit.under);
    scrub(event);
    if (hit.edge) this.#dragEdge(event, hit);
    else if (hit.under === undefined || work.pieces[hit.under].label) this.#drag(event, scrub);
    else {
      const mark = (moved) => {
        const [start, stop] = [time, this.#timeAt(moved)]
          .map((each) => work.snap(each))
          .sort((a, b) => a - b);
        session.marked = { start, stop };
        scrub(moved);
      };
      this.#drag(event, mark, () => session.addMarked());
    }
  }

  /** A boundary stops at the far side of a gap, and a frame short of the far side of an action. */
  #dragEdge(event, { index, edge }) {
    const { session, work } = this;
    const { pieces } = work;
    const side = edge === "start" ? -1 : 1;
    let far = index + side;
    while (pieces[far]?.label === null && pieces[far + side]?.label === null) far += side;
    const outer = pieces[far] ? work.snap(pieces[far][edge], pieces[far].label ? -side : 0) : work[edge];
    const inner = work.snap(pieces[index][side < 0 ? "stop" : "start"], side);
    let tops = [];
    const move = (moved) => {
      const time = clamp(work.snap(this.#timeAt(moved)), Math.min(inner, outer), Math.max(inner, outer));
      tops = moveEdge(pieces, index, edge, time, moved.shiftKey);
      this.#preview = { pieces: overlay(pieces, tops), selected: { ...pieces[index], [edge]: time } };
      session.player.seek(side < 0 ? time : work.snap(time, -1));
    };
    const end = () => work.pieces === pieces && session.edit(tops, Math.min(inner, work.snap(inner, -side)));
    this.#drag(event, move, end);
  }

  #pressOverview(event) {
    const centre = (moved) =>
      this.show(this.#timeAt(moved, byId("whole"), this.work) - lengthOf(this.view) / 2);
    centre(event);
    this.#drag(event, centre);
  }

  #drag(press, onMove, onEnd) {
    const listening = new AbortController();
    const listen = (type, listener) => addEventListener(type, listener, { signal: listening.signal });
    const finish = (isKept) => {
      listening.abort();
      const hasMoved = this.#isDragging;
      [this.#isDragging, this.#preview] = [false, null];
      if (hasMoved && isKept) onEnd?.();
      else if (hasMoved && onEnd) this.session.marked = null;
      this.draw();
    };
    listen("pointermove", (event) => {
      this.#isDragging ||= Math.abs(event.clientX - press.clientX) > CLICK;
      if (this.#isDragging) onMove(event);
      this.draw();
    });
    listen("pointerup", () => finish(true));
    listen("pointercancel", () => finish(false));
    listen("keydown", (event) => event.key !== "Shift" && finish(false));
  }

  #wheel(event) {
    event.preventDefault();
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const pixels = (event.deltaX || event.deltaY) / this.#lanes.clientWidth;
    if (sideways) this.show(this.view.start + pixels * lengthOf(this.view));
    else this.zoom(Math.exp(-event.deltaY / 400), this.#timeAt(event));
  }
}
