// The text around the video: the list of videos, the selected segment, and whether the work is saved.

import { byId, clock, counted, element, percent, span } from "#dom";
import { classRow } from "#picker";
import { indexAt, lengthOf, nameOf, overlap } from "#pieces";

const rows = new Map();
const marked = (piece) => `${piece.checked ? "✓" : "?"} ${nameOf(piece.label)}`;

export function showVideos(session) {
  for (const work of session.works) {
    if (!rows.has(work)) {
      const button = element("button", { title: work.video.name, onclick: () => session.open(work) });
      byId("videos").append(element("li", {}, button));
      rows.set(work, { button });
    }
    const row = rows.get(work);
    if (row.button.ariaCurrent !== String(work === session.work)) {
      row.button.ariaCurrent = String(work === session.work);
      if (work === session.work) row.button.scrollIntoView({ block: "nearest" });
    }
    if (row.pieces === work.pieces) continue;
    row.pieces = work.pieces;
    const isDone = work.progress === 1;
    const left = work.draftsLeft
      ? `${counted(work.draftsLeft, "draft")}, ${percent(1 - work.doubt)} sure`
      : "No drafts left";
    row.button.replaceChildren(
      span("name", work.video.title),
      element("progress", { value: work.progress }),
      span(
        "done",
        isDone
          ? "✓ All checked"
          : `${Math.floor(100 * work.progress)}% of ${clock(lengthOf(work), 0)} checked`,
      ),
      ...(isDone ? [] : [span("soft", left)]),
    );
  }
}

export function showSelection(session) {
  const { piece, work, classes } = session;
  const sureness = piece.label && piece.confidence !== null ? `, ${percent(piece.confidence)} sure` : "";
  const truth = work.truth.filter(
    (each) => overlap(each, piece) > Math.min(lengthOf(each), lengthOf(piece)) / 2,
  );
  const truthNames = [...new Set(truth.map((each) => nameOf(each.label)))].join(", ");
  byId("selected").className = piece.checked ? "checked" : "draft";
  byId("state").textContent = piece.checked ? "✓ Checked" : `? Draft${sureness}`;
  Object.assign(byId("label"), { textContent: nameOf(piece.label), title: nameOf(piece.label) });
  byId("times").textContent = `${clock(piece.start)} – ${clock(piece.stop)}`;
  byId("true-label").textContent = `True: ${truthNames || "no label"}`;
  const choice = (guess, at) => {
    const key = element("kbd", {}, String(at + 1));
    const properties = { title: nameOf(guess.label), onclick: () => session.choose(at) };
    return element("button", properties, ...classRow(guess, classes), key);
  };
  byId("choices").replaceChildren(...session.choices.map(choice));
}

export function showTime({ player, work }) {
  byId("clock").textContent = clock(player.time);
  byId("caption").textContent = marked(work.pieces[indexAt(work.pieces, player.time)]);
}

export function showSaving(works) {
  const unsaved = works.filter((work) => work.isUnsaved).length;
  const settled = works.some((work) => work.digest)
    ? "✓ All checked work is saved to a CSV"
    : "Nothing checked yet";
  byId("saving").textContent = unsaved
    ? `● Edits in ${counted(unsaved, "video")} are not saved to a CSV`
    : settled;
  byId("saving").className = unsaved ? "warning" : "soft";
  byId("unstored").hidden = !works.some((work) => work.isUnstored);
}
