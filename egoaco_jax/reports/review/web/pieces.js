// A timeline is a list of pieces that cover the video without overlap, in whole milliseconds. A piece with
// a label is an action, and one without is a gap: background. Pieces and lists are never changed in place.

export function gap(start, stop, checked = false) {
  return { start, stop, label: null, checked, edited: false, confidence: null };
}

export function action(start, stop, label, checked = true) {
  return { ...gap(start, stop, checked), label };
}

export const nameOf = (label) => (label ? label.join(" ") : "background");
export const lengthOf = (span) => span.stop - span.start;
export const overlap = (a, b) => Math.min(a.stop, b.stop) - Math.max(a.start, b.start);

/** The last piece that starts by `time`, or else the first. */
export function indexAt(pieces, time) {
  let [low, high] = [0, pieces.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (pieces[middle].start <= time) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function within(pieces, span) {
  return pieces.slice(indexAt(pieces, span.start), indexAt(pieces, span.stop - 1) + 1);
}

/** `base` with `tops`, which are in order, laid over it. Gaps that touch and are alike become one. */
export function overlay(base, tops) {
  const result = [];
  const end = base.at(-1).stop;
  let [at, index] = [base[0].start, 0];
  function append(piece, stop) {
    const last = result.at(-1);
    if (last && !last.label && !piece.label && last.checked === piece.checked) {
      result[result.length - 1] = { ...last, stop, edited: last.edited || piece.edited };
    } else {
      result.push(piece.start === at && piece.stop === stop ? piece : { ...piece, start: at, stop });
    }
    at = stop;
  }
  function keepUntil(stop) {
    while (at < stop) {
      while (base[index].stop <= at) index++;
      append(base[index], Math.min(base[index].stop, stop));
    }
  }
  for (const top of tops) {
    keepUntil(Math.min(top.start, end));
    if (at < Math.min(top.stop, end)) append(top, Math.min(top.stop, end));
  }
  keepUntil(end);
  return result;
}

/** Spans in order, with those no more than `slack` apart joined. */
export function joined(spans, slack = 0) {
  const result = [];
  for (const { start, stop } of spans) {
    const last = result.at(-1);
    if (last && start <= last.stop + slack) last.stop = Math.max(last.stop, stop);
    else result.push({ start, stop });
  }
  return result;
}
