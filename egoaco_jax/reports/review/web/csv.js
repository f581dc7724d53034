// The checked work as a table for `egoaco prepare csv`, and such a table as work again.

import { folded, tidy } from "#classes";
import { Refusal } from "#edits";
import { action, gap, joined, overlay } from "#pieces";

const FORMULA = /^'*\s*[=+\-@\t\r\n]/; // As in text.py.
const TITLE_ROWS = 50;
const PAST_THE_END = 1000; // A stop may be rounded up by this much.

const protect = (text) => (FORMULA.test(text) ? `'${text}` : text);
const unprotect = (cell) => (cell.startsWith("'") && FORMULA.test(cell.slice(1)) ? cell.slice(1) : cell);
const quoted = (cell) => (/[",;|\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/** A `background` row says that its time was watched, so that nothing is assumed of the rest. */
export function toCsv(works, columns) {
  const background = ["background", ""].slice(0, columns.length);
  const lines = [["video", "start", "stop", ...columns]];
  for (const work of works.toSorted((a, b) => a.video.name.localeCompare(b.video.name))) {
    for (const { start, stop, label } of [...work.watched, ...work.labelled].sort(
      (a, b) => a.start - b.start,
    )) {
      const [video, ...names] = [work.video.name, ...(label ?? background)].map(protect).map(quoted);
      lines.push([video, start / 1000, stop / 1000, ...names]);
    }
  }
  return `\ufeff${lines.join("\n")}\n`; // Without the mark, Excel does not take it for UTF-8.
}

/** For each video of the page that a table names, its checked pieces; and the names of the other videos. */
export function fromCsv(text, works, classes) {
  const [rowsOf, strangers, found] = [new Map(), new Set(), new Map()];
  for (const { number, cells } of rowsIn(text, ["video", "start", "stop", ...classes.columns])) {
    const [name, start, stop, ...parts] = cells;
    try {
      if (!found.has(name)) found.set(name, workNamed(name, works));
      const work = found.get(name);
      if (!work) strangers.add(name);
      else if (parts.some(tidy)) {
        if (!rowsOf.has(work)) rowsOf.set(work, []);
        rowsOf.get(work).push({ ...pieceOf(work, start, stop, classes.spelt(parts)), number });
      }
    } catch (error) {
      throw error instanceof Refusal ? new Refusal(`Row ${number}: ${error.message}`) : error;
    }
  }
  return { pieces: new Map([...rowsOf].map(([work, rows]) => [work, checkedPieces(work, rows)])), strangers };
}

function pieceOf(work, startCell, stopCell, label) {
  if (label && !label.every(Boolean)) throw new Refusal("give both a verb and a noun.");
  const [start, stop] = [timeOf(startCell) ?? work.start, timeOf(stopCell) ?? work.stop];
  if (start >= work.stop || stop > work.stop + PAST_THE_END) {
    const times = `${startCell} to ${stopCell}`;
    throw new Refusal(
      `${times} is past the end of ${work.video.title}, ${work.stop / 1000} s. Give seconds.`,
    );
  }
  const piece = action(Math.max(work.snap(start), work.start), Math.min(work.snap(stop), work.stop), label);
  if (piece.stop <= piece.start) throw new Refusal("the stop must come at least a frame after the start.");
  return piece;
}

function checkedPieces(work, rows) {
  rows.sort((a, b) => a.start - b.start);
  const actions = rows.filter((row) => row.label);
  const clash = actions.findIndex((row, at) => at > 0 && row.start < actions[at - 1].stop);
  if (clash > 0) {
    const both = `${actions[clash - 1].number} and ${actions[clash].number}`;
    throw new Refusal(`Rows ${both} overlap, and this page holds one action at a time.`);
  }
  const watched = joined(rows.filter((row) => !row.label)).map(({ start, stop }) => gap(start, stop, true));
  return overlay(overlay([gap(work.start, work.stop)], watched), actions).filter((piece) => piece.checked);
}

function timeOf(cell) {
  if (!cell) return null;
  const parts = /^(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*|\.\d+)$/.exec(cell.replace(",", "."));
  if (!parts) throw new Refusal(`"${cell}" is not a time. Write seconds, or HH:MM:SS.ff.`);
  return 1000 * (3600 * (parts[1] ?? 0) + 60 * (parts[2] ?? 0) + Number(parts[3]));
}

/** By its name, or one that it had before, or the end of its whole path. Never by a guess among several. */
function workNamed(cell, works) {
  if (!cell) throw new Refusal("the video is empty.");
  const loose = (name) => folded(name.replaceAll("\\", "/"));
  const name = loose(cell);
  const forms = (each) => [loose(each), loose(each).replace(/\.\w+$/, "")];
  const ends = (path, ending) => path.startsWith("/") && path.endsWith(`/${ending}`);
  for (const fits of [
    (video) => video.name === cell,
    (video) => forms(video.name).includes(name),
    (video) => video.former_names.flatMap(forms).includes(name),
    (video) => forms(video.name).some((own) => ends(own, name) || ends(name, own)),
  ]) {
    const matches = works.filter((work) => fits(work.video));
    if (matches.length > 1)
      throw new Refusal(`${cell} could be any of ${matches.length} videos. Give its folder.`);
    if (matches.length) return matches[0];
  }
  return null;
}

/** The `wanted` cells of the rows under the header, which may follow a title and have any usual separator. */
function rowsIn(text, wanted) {
  const top = text.split(/\r\n?|\n/, TITLE_ROWS);
  const headings = (line, mark) => line.replaceAll('"', "").split(mark).map(folded);
  const isHeader = (names) => wanted.every((name) => names.includes(name));
  const separator = [",", ";", "\t", "|"].find((mark) => top.some((line) => isHeader(headings(line, mark))));
  if (!separator) throw new Refusal(`It needs a header row with ${wanted.join(", ")}.`);
  const records = recordsIn(text, separator);
  const first = records.findIndex((cells) => isHeader(cells.map(folded)));
  const header = records[first].map(folded);
  if (header.includes("confidence")) {
    throw new Refusal("It has a confidence column, so it is a model's draft, which nobody has checked.");
  }
  const rows = records.map((cells, at) => ({ number: at + 1, cells })).slice(first + 1);
  const wide = rows.find(({ cells }) => cells.slice(header.length).some(tidy));
  if (wide) throw new Refusal(`Row ${wide.number} has more cells than there are headings.`);
  const chosen = (cells) => wanted.map((name) => unprotect((cells[header.indexOf(name)] ?? "").trim()));
  return rows
    .filter(({ cells }) => cells.some(tidy) && !isHeader(cells.map(folded)))
    .map(({ number, cells }) => ({ number, cells: chosen(cells) }));
}

function recordsIn(text, separator) {
  const cell = new RegExp(
    ` *(?:"((?:[^"]|"")*)" *|(?![ "])([^${separator}\r\n]*))([${separator}]|\r\n?|\n|$)`,
    "y",
  );
  const records = [[]];
  while (cell.lastIndex < text.length) {
    const match = cell.exec(text);
    if (!match) throw new Refusal(`Row ${records.length}: a quote is not closed.`);
    records.at(-1).push(match[1]?.replaceAll('""', '"') ?? match[2]);
    if (match[3] !== separator) records.push([]);
  }
  return records;
}
