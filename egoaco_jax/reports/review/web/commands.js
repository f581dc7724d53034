// Binds the page's buttons, and the keys that they show, to the session.

import { byId, say } from "#dom";
import { Refusal } from "#edits";
import { lengthOf } from "#pieces";
import { save } from "#saving";
import { CHOICES } from "#session";

/** By the id of its button, where it has one: what a command does, and its keys. */
function commandsOf(session) {
  const { player, timeline } = session;
  const nudge = (time, frames) => player.seek(session.work.snap(player.time + time, frames));
  function changeSpeed(steps) {
    player.changeSpeed(steps);
    byId("speed").textContent = `${player.speed}×`;
  }
  const choices = Array.from({ length: CHOICES }, (_, at) => [
    `choice-${at}`,
    [() => session.choose(at), `${at + 1}`],
  ]);
  return {
    ...Object.fromEntries(choices),
    accept: [() => session.accept(), "enter"],
    relabel: [() => session.pickLabel(), "c"],
    delete: [() => session.relabel(null), "x", "delete", "backspace"],
    "set-start": [() => session.setEdge("start"), "i"],
    "set-stop": [() => session.setEdge("stop"), "o"],
    split: [() => session.split(), "s"],
    merge: [() => session.merge(), "m"],
    add: [() => session.add(), "a"],
    cancel: [() => session.cancel(), "escape"],
    undo: [() => session.travel("undo"), "z", "ctrl+z"],
    redo: [() => session.travel("redo"), "y", "shift+z", "ctrl+y", "ctrl+shift+z"],
    play: [() => (player.isPlaying ? player.pause() : player.play()), " "],
    replay: [() => session.replay(), "r"],
    "frame-back": [() => nudge(0, -1), "arrowleft"],
    "frame-on": [() => nudge(0, 1), "arrowright"],
    "second-back": [() => nudge(-1000, 0), "shift+arrowleft"],
    "second-on": [() => nudge(1000, 0), "shift+arrowright"],
    previous: [() => session.step(-1), "arrowup"],
    next: [() => session.step(1), "arrowdown"],
    unchecked: [() => session.nextUnchecked(), "n"],
    doubtful: [() => session.mostDoubtful(), "d"],
    slower: [() => changeSpeed(-1), ","],
    faster: [() => changeSpeed(1), "."],
    "zoom-out": [() => timeline.zoom(1 / 2), "-"],
    "zoom-in": [() => timeline.zoom(2), "+", "="],
    "zoom-all": [() => timeline.show(0, lengthOf(session.work)), "0"],
    "show-attention": [() => session.toggleAttention(), "h"],
    "next-video": [() => session.openNext(1), "v", "pagedown"],
    "previous-video": [() => session.openNext(-1), "shift+v", "pageup"],
    save: [() => save(session), "ctrl+s"],
    open: [() => byId("file").click(), "ctrl+o"],
  };
}

// A key that is held down moves about, but never accepts or edits what nobody has had time to see.
const REPEATING = /^(frame|second|zoom)-|^(previous|next|undo|redo)$/;

export function bindCommands(session) {
  const commands = commandsOf(session);
  const byKey = new Map(
    Object.entries(commands).flatMap(([id, [, ...keys]]) => keys.map((key) => [key, id])),
  );
  function run(id) {
    say("");
    try {
      commands[id][0]();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      say(error.message, true);
    }
    if (id === "save") session.refresh();
  }
  for (const id of Object.keys(commands)) byId(id)?.addEventListener("click", () => run(id));
  // A clicked button does not take the focus, or Enter and Space would press it again.
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  addEventListener("keydown", (event) => {
    const isOnButton = event.target.closest?.("button") && ["Enter", " "].includes(event.key);
    if (byId("picker").open || isOnButton || event.altKey) return;
    // On a keyboard without Latin letters, a key goes by its place.
    const key = (/^[ -~]/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
    const control = event.ctrlKey || event.metaKey ? "ctrl+" : "";
    const id = (event.shiftKey && byKey.get(`${control}shift+${key}`)) || byKey.get(control + key);
    if (!id) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.test(id)) run(id);
  });
}
