// Starts the page from the drafts that `egoaco review` has written into it.

import { Classes } from "#classes";
import { bindCommands } from "#commands";
import { byId } from "#dom";
import { open } from "#saving";
import { Session } from "#session";
import { Work } from "#work";

const review = JSON.parse(byId("review").textContent);
const works = review.videos.map((video) => new Work(video, review.id));
works.sort((a, b) => b.doubt - a.doubt || a.progress - b.progress);
const session = new Session(works, new Classes(review.columns, review.classes, works));
bindCommands(session);
session.open(works.find((work) => location.hash === `#${work.video.key}`) ?? works[0]);

byId("file").addEventListener("change", async ({ target }) => {
  await open(target.files[0], session);
  target.value = "";
  session.refresh();
});
byId("video").addEventListener("click", () => byId("play").click());
byId("video").addEventListener("loadeddata", () => session.showAttention());
addEventListener("resize", () => session.showAttention());
addEventListener("beforeunload", (event) => works.some((work) => work.isUnsaved) && event.preventDefault());
// The page may be open twice, and neither must overwrite the other's edits.
addEventListener("storage", ({ key, newValue }) => {
  if (newValue) works.find((work) => work.key === key)?.restore();
  session.refresh();
});
