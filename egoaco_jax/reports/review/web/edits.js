// Each edit returns the pieces to lay over a timeline. Only one that says what a piece is, checks it:
// moving a boundary, splitting and merging say nothing of the label.

import { action, gap, joined, lengthOf, overlap, within } from "#pieces";

const SLACK = 250; // Playing starts and stops this imprecisely.

/** Why an edit or a file is not taken, in words for the page. */
export class Refusal extends Error {}

const reshaped = (piece, change) => ({ ...piece, ...change, edited: true });

/** An action, and whatever has been played of the gap before it. Of a gap, only what has been played. */
export function accept(pieces, index, played) {
  const [before, piece] = [pieces[index - 1], pieces[index]];
  if (!piece.label) return playedParts(piece, played);
  return [...(before && !before.label ? playedParts(before, played) : []), { ...piece, checked: true }];
}

function playedParts(piece, played) {
  const parts = joined(played, SLACK)
    .filter((span) => overlap(span, piece) > -SLACK)
    .map(({ start, stop }) => [
      start - SLACK <= piece.start ? piece.start : start,
      stop + SLACK >= piece.stop ? piece.stop : stop,
    ]);
  return parts
    .map(([start, stop]) => gap(start, stop, true))
    .filter((part) => lengthOf(part) >= Math.min(SLACK, lengthOf(piece)));
}

/** Relabels, adds or, without a label, deletes. */
export function label({ start, stop }, chosen) {
  return [action(start, stop, chosen)];
}

export function split(piece, time) {
  if (!piece.label) throw new Refusal("Only an action can be split. To mark one in a gap, use Add.");
  if (time <= piece.start) throw new Refusal("Move the playhead inside the action, then split.");
  return [reshaped(piece, { stop: time }), reshaped(piece, { start: time })];
}

/** With the next action, and the gap between. */
export function merge(pieces, index) {
  const piece = pieces[index];
  const next = pieces.find((each, at) => at > index && each.label);
  if (!piece.label || !next) throw new Refusal("Select an action that has another after it, then merge.");
  const span = { start: piece.start, stop: next.stop };
  return [reshaped(piece, { ...span, checked: within(pieces, span).every((each) => each.checked) })];
}

/** Moves a piece's "start" or "stop". The neighbour takes any time that is freed, unless `leavesGap`. */
export function moveEdge(pieces, index, edge, time, leavesGap) {
  const piece = pieces[index];
  const moved = reshaped(piece, { [edge]: time });
  if (time === piece[edge]) return [];
  if (lengthOf(moved) <= 0) throw new Refusal("A segment has to start before it ends.");
  if (lengthOf(moved) > lengthOf(piece)) {
    const isLost = (each) => each !== piece && each.checked && overlap(each, moved) === lengthOf(each);
    const lost = within(pieces, moved).find((each) => each.label && isLost(each));
    if (lost) throw new Refusal("That would cover a checked action. Delete it first, or merge.");
    return [moved];
  }
  const [facing, side] = edge === "start" ? ["stop", -1] : ["start", 1];
  const neighbour = pieces[index + side];
  const taker = neighbour && !leavesGap ? neighbour : gap(piece[edge], piece[edge]);
  const grown = reshaped(taker, { [facing]: time });
  return side < 0 ? [grown, moved] : [moved, grown];
}
