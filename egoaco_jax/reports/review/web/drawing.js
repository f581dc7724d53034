// Paints the timeline's lanes. A draft is hatched, with a dashed edge; what is checked is solid, with a tick.

import { byId, clock, element, freshContext, percent } from "#dom";
import { lengthOf, nameOf, overlap, within } from "#pieces";

const [INK, SOFT, FAINT, DARK, DOUBT, SURE] = [
  "#eef1f5",
  "#a6b0bd",
  "#39414d",
  "#10141a",
  "#f2b84b",
  "#7f8b9b",
];
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 36000];
const NARROW = 5; // Pixels. Less has no room for an edge.
const solid = (hue) => `oklch(0.8 0.1 ${hue})`;
const muted = (hue) => `oklch(0.38 0.06 ${hue})`;

const hatching = element("canvas", { width: 8, height: 8 });
const pen = Object.assign(hatching.getContext("2d"), {
  strokeStyle: "rgb(255 255 255 / 0.14)",
  lineWidth: 1.5,
});
pen.stroke(new Path2D("M-2 2L2 -2M0 8L8 0M6 10L10 6"));

/** A cleared lane, with the place and width of any span of `view` on it. */
function lane(id, view) {
  const { context, width, height } = freshContext(byId(id));
  const { fontSize, fontFamily } = getComputedStyle(byId(id));
  Object.assign(context, { font: `${fontSize} ${fontFamily}`, textBaseline: "middle" });
  const x = (time) => ((time - view.start) / lengthOf(view)) * width;
  function place({ start, stop }) {
    const left = Math.max(x(start), -NARROW);
    return [left, Math.min(x(stop), width + NARROW) - left];
  }
  function fill(style, ...box) {
    context.fillStyle = style;
    context.fillRect(...box);
  }
  function write(text, style, left, room, middle) {
    if (room < 18) return;
    context.save();
    context.beginPath();
    context.rect(left, 0, room - 3, height);
    context.clip();
    context.fillStyle = style;
    context.fillText(text, Math.max(left, 0) + 5, middle);
    context.restore();
  }
  return { context, width, height, x, place, fill, write };
}

export function drawRuler(view) {
  const { width, height, x, fill, write } = lane("ruler", view);
  const step = 1000 * (TICKS.find((seconds) => (1000 * seconds * width) / lengthOf(view) > 90) ?? 360000);
  for (let time = Math.floor(view.start / step) * step; time < view.stop; time += step) {
    fill(SURE, x(time), 4, 1, height);
    for (let part = 1; part < 5; part++) fill(FAINT, x(time + (part * step) / 5), height - 4, 1, 4);
    write(clock(time, step < 1000 ? 1 : 0), SOFT, x(time), x(time) < 0 ? 0 : 90, height / 2 - 1);
  }
}

export function drawPieces(view, pieces, selected, marked, classes) {
  const { context, height, place, fill, write } = lane("pieces", view);
  const hatch = context.createPattern(hatching, "repeat");
  for (const piece of within(pieces, view)) {
    const [left, room] = place(piece);
    const { label, checked } = piece;
    const hue = label && classes.hue(label);
    if (room < NARROW) {
      // Too narrow for hatching, so a draft is told by its lesser height.
      if (label)
        fill(solid(hue), left, checked ? 3 : height / 2, Math.max(room, 0.5), checked ? height - 6 : 8);
      continue;
    }
    const box = label ? [left + 1, 3, room - 2, height - 6] : [left, height / 4, room, height / 2];
    if (label) fill(checked ? solid(hue) : muted(hue), ...box);
    if (!checked) fill(hatch, ...box);
    if (label && !checked) {
      context.setLineDash([4, 3]);
      context.strokeStyle = solid(hue);
      context.strokeRect(...box);
    }
    if (label) {
      const lines = [checked ? "✓" : "?", ...label];
      for (const [row, line] of lines.entries()) {
        write(line, checked ? DARK : INK, left, room, height * (0.5 + 0.26 * (row - (lines.length - 1) / 2)));
      }
    } else {
      if (checked) fill(SURE, left, 0.75 * height, room, 2);
      write(`${checked ? "✓" : "?"}${room > 110 ? " background" : ""}`, SOFT, left, room, height / 2);
    }
  }
  const [left, room] = place(marked ?? selected);
  if (marked) fill("rgb(255 255 255 / 0.25)", left, 0, room, height);
  context.setLineDash([]);
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 });
  context.strokeRect(left, 1, room, height - 2);
  for (const edge of room > 16 ? [left, left + room] : []) fill("#fff", edge - 3, height / 2 - 9, 6, 18);
}

export function drawConfidence(view, draft) {
  const { height, place, fill, write } = lane("confidence", view);
  for (const piece of within(draft, view).filter((each) => each.label)) {
    const [left, room] = place(piece);
    const [rise, isLow] = [Math.max(1, piece.confidence * height), piece.confidence < 0.5];
    const inset = room < NARROW ? 0 : 1;
    fill(isLow ? "#8a6a28" : FAINT, left + inset, height - rise, room - 2 * inset, rise);
    if (room > 38) write(percent(piece.confidence), isLow ? DOUBT : SOFT, left, room, height / 2);
  }
}

export function drawTruth(view, truth, classes) {
  const { height, place, fill, write } = lane("truth", view);
  const ends = [];
  const placed = truth
    .filter((piece) => overlap(piece, view) > 0)
    .map((piece) => {
      const row = [...ends, -Infinity].findIndex((end) => end <= piece.start + 1);
      ends[row] = piece.stop;
      return [piece, row];
    });
  const tall = height / ends.length;
  for (const [piece, row] of placed) {
    const [left, room] = place(piece);
    fill(solid(classes.hue(piece.label)), left, row * tall, room < NARROW ? room : room - 1, tall - 1);
    if (ends.length < 3) write(nameOf(piece.label), DARK, left, room, (row + 0.5) * tall);
  }
}

/** The whole video: actions above, and below them a bar for what is checked. */
export function drawOverview(work, classes) {
  const { height, place, fill } = lane("overview", work);
  for (const piece of work.pieces.filter((each) => each.label)) {
    const [left, room] = place(piece);
    fill(solid(classes.hue(piece.label)), left, 0.2 * height, room, 0.35 * height);
  }
  for (const stretch of work.watched) {
    const [left, room] = place(stretch);
    fill(INK, left, 0.7 * height, Math.max(room, 1), 0.2 * height);
  }
}
