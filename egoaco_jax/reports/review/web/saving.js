// Saves the checked work as a CSV, and opens one.

import { fromCsv, toCsv } from "#csv";
import { counted, element, say } from "#dom";
import { Refusal } from "#edits";
import { joined, nameOf, within } from "#pieces";

const FILE = "reviewed.csv";
const MAX_MEGABYTES = 64;

export function save({ works, classes }) {
  if (!works.some((work) => work.digest))
    throw new Refusal("Nothing is checked yet, so there is nothing to save.");
  const href = URL.createObjectURL(new Blob([toCsv(works, classes.columns)], { type: "text/csv" }));
  element("a", { href, download: FILE }).click();
  for (const work of works) if (work.isUnsaved) work.markSaved();
  const actions = works.reduce((total, work) => total + work.labelled.length, 0);
  const open = works.filter((work) => work.progress < 1).length;
  const rest = open ? ` What is unchecked in ${counted(open, "video")} is left out.` : "";
  say(`Saved ${counted(actions, "action")} as ${FILE}, among the browser's downloads.${rest}`);
}

/** Lays a table over the work: all of it, or else none. */
export async function open(file, { works, classes }) {
  try {
    const { pieces, strangers } = fromCsv(await textOf(file), works, classes);
    const others = [...strangers].slice(0, 3).join(", ") + (strangers.size > 3 ? "…" : "");
    if (!pieces.size)
      throw new Refusal(others ? `Its videos are not in this page: ${others}` : "It has no labels.");
    const atRisk = [...pieces].filter(
      ([work, tops]) => work.isUnsaved && tops.some((top) => contradicts(top, work)),
    );
    const question = `${file.name} differs from unsaved edits in ${counted(atRisk.length, "video")}. Replace those edits?`;
    if (atRisk.length && !confirm(question)) throw new Refusal("The edits are kept.");
    for (const [work, tops] of pieces) {
      work.apply(tops, tops[0].start);
      work.markSaved([...tops.filter((top) => top.label), ...joined(tops)]);
    }
    const rest = others && ` These are not in this page, and will not be in the CSV that it saves: ${others}`;
    say(`Opened the work on ${counted(pieces.size, "video")} from ${file.name}.${rest}`, Boolean(rest));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(`${file.name} was not opened. ${error.message}`, true);
  }
}

function contradicts(top, work) {
  const differs = (own) => nameOf(own.label) !== nameOf(top.label);
  const isMoved = (own) => own.label && (own.start !== top.start || own.stop !== top.stop);
  return within(work.pieces, top).some((own) => own.checked && (differs(own) || isMoved(own)));
}

async function textOf(file) {
  if (file.size > MAX_MEGABYTES << 20) throw new Refusal(`It is larger than ${MAX_MEGABYTES} MB.`);
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal("It is not UTF-8 text. In the spreadsheet, save it as CSV UTF-8.");
  }
}
