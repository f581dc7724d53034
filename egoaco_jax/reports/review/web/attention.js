// Dims the picture where the model did not look. A video's maps are loaded when they are first wanted.

import { byId, element, freshContext } from "#dom";
import { indexAt } from "#pieces";

const DIMMEST = 195;
const NEAR = 2000; // A map further from the playhead says nothing of this frame.
const loaded = new Map();

export function drawAttention(work, time, isOn, onLoad) {
  const [canvas, video] = [byId("attention"), byId("video")];
  canvas.hidden = !(isOn && work.video.attention);
  if (canvas.hidden) return;
  if (!loaded.has(work)) load(work, onLoad);
  const { context, width, height } = freshContext(canvas);
  const maps = loaded.get(work);
  const index = maps && indexAt(maps.steps, time);
  if (!maps || !video.videoWidth || Math.abs(maps.steps[index].time - time) > NEAR) return;
  const scale = Math.min(width / video.videoWidth, height / video.videoHeight);
  const [across, down] = [scale * video.videoWidth, scale * video.videoHeight];
  const [top, left, rows, columns] = maps.box;
  context.fillStyle = `rgb(0 0 0 / ${DIMMEST / 255})`;
  context.fillRect(0, 0, width, height);
  context.translate((width - across) / 2, (height - down) / 2);
  const box = [left * across, top * down, columns * across, rows * down];
  context.clearRect(...box);
  context.imageSmoothingQuality = "high";
  context.drawImage(veil(maps, index), ...box);
}

function veil({ shape: [rows, columns], levels }, index) {
  const image = new ImageData(columns, rows);
  for (let at = 0; at < rows * columns; at++) {
    image.data[4 * at + 3] = DIMMEST * (1 - levels.charCodeAt(index * rows * columns + at) / 255);
  }
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** As a script, which is the only way for a page on the disk to read another file. */
function load(work, onLoad) {
  loaded.set(work, null);
  const script = element("script", { src: work.video.attention });
  script.addEventListener("load", () => {
    const { times, levels, ...rest } = script.maps;
    const steps = times.map((time, at) => ({ time, start: (time + (times[at - 1] ?? 0)) / 2 }));
    loaded.set(work, { ...rest, steps, levels: atob(levels) });
    onLoad();
  });
  document.head.append(script);
}
