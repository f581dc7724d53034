// The video, on the timeline's clock: whole frames, in milliseconds from the container's start.

import { byId, clamp, element } from "#dom";

const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 4, 8];
const INTO_FRAME = 0.49; // Where in a frame's time the picture is taken, as in video/probe.py.
const SETTLING = 120; // Milliseconds.
const HAIR = 1e-5; // Seconds. A seek to the very same time does nothing.

export class Player {
  #video = byId("video");
  #until = null; // Where playing will stop.
  #isSeekDue = false;
  #isRepeated = false;
  #timer = 0;
  #request = 0;
  time = 0;

  constructor(onTime) {
    this.onTime = onTime;
    this.#video.addEventListener("seeked", () => this.#onSeeked());
    this.#video.addEventListener("timeupdate", () => this.#follow());
    this.#video.addEventListener("play", () => this.#follow());
    this.#video.addEventListener(
      "ended",
      () => this.#video.ended && this.#until && this.seek(this.work.snap(this.#until, -1)),
    );
    // What plays in a hidden tab is not seen, and must not count as played.
    document.addEventListener("visibilitychange", () => document.hidden && this.pause());
  }

  open(work) {
    this.work = work;
    const sources = work.video.sources.map((src) => element("source", { src }));
    byId("missing").hidden = true;
    sources.at(-1).addEventListener("error", () => {
      byId("missing").hidden = this.work !== work;
    });
    this.#video.replaceChildren(...sources);
    this.#video.load();
  }

  get isPlaying() {
    return !this.#video.paused;
  }

  get speed() {
    return this.#video.defaultPlaybackRate;
  }

  changeSpeed(steps) {
    const speed = SPEEDS[clamp(SPEEDS.indexOf(this.speed) + steps, 0, SPEEDS.length - 1)];
    Object.assign(this.#video, { defaultPlaybackRate: speed, playbackRate: speed });
  }

  /** The spans that have been on screen at play since this video was opened. */
  played() {
    const { played } = this.#video;
    return Array.from({ length: played.length }, (_, at) => ({
      start: this.#frameAt(played.start(at)),
      stop: this.work.snap(1000 * played.end(at)),
    }));
  }

  /** Stops on the frame that is nearest to `time`. */
  seek(time) {
    const { work } = this;
    this.#video.pause();
    this.#video.ariaBusy = "true";
    clearTimeout(this.#timer);
    [this.#until, this.#isRepeated] = [null, false];
    this.time = clamp(work.snap(time), work.start, work.snap(work.stop, -1));
    // A seek that interrupts another shows neither, and a drag would show no picture until it ends.
    if (this.#video.seeking) this.#isSeekDue = true;
    else this.#show();
    this.onTime();
  }

  play(start = this.time, stop = this.work.stop) {
    this.seek(start);
    if (this.#isSeekDue) this.#show();
    this.#until = stop;
    this.#video.play().catch(() => {}); // The next key may come before it has started.
  }

  pause() {
    if (this.isPlaying) this.seek(this.time);
  }

  /** Chromium may drop a still that closely follows another, so the last one is asked for again. */
  #onSeeked() {
    clearTimeout(this.#timer);
    if (this.#video.seeking) return;
    if (this.#isSeekDue) this.#show();
    else if (this.#isRepeated || this.isPlaying) this.#video.ariaBusy = null;
    else {
      this.#timer = setTimeout(() => {
        this.#isRepeated = true;
        this.#show(HAIR);
      }, SETTLING);
    }
  }

  #show(earlier = 0) {
    const { fps } = this.work.video;
    this.#isSeekDue = false;
    const seconds = (Math.round((this.time * fps) / 1000) + INTO_FRAME) / fps;
    // From its very end, a video would play from its beginning.
    this.#video.currentTime = Math.min(seconds, this.#video.duration - 0.001 || seconds) - earlier;
  }

  #frameAt(seconds) {
    return this.work.snap(1000 * (seconds - INTO_FRAME / this.work.video.fps));
  }

  #follow() {
    cancelAnimationFrame(this.#request);
    if (!this.isPlaying) return;
    this.#until ??= this.work.stop; // The browser's own controls can start it too.
    const last = this.work.snap(this.#until, -1);
    this.time = Math.max(this.time, this.#frameAt(this.#video.currentTime));
    if (this.time >= last) return this.seek(last);
    this.#request = requestAnimationFrame(() => this.#follow());
    this.onTime();
  }
}
