"""Reads Label Studio's timeline labels: whose they are, at which frame rate, and of which video."""

import collections
import functools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

from .label_studio_export import DEFAULT_RATE, Task, Version, path_in, read_tasks
from .locate import walk
from .marks import Choices, Collector, chosen
from .segments import Annotations, listing
from .tiers import Span, choose_layout, marks_of

_UPLOADED = re.compile(r"(?:.*/)?upload/(?:\d+/)*([0-9a-f]{8}-([^/]+))")


def read_label_studio(
    paths: Sequence[Path], videos: Path, settings: FrameSettings, choices: Choices
) -> Annotations:
    collector = Collector(videos)
    tasks = [task for path in paths for task in read_tasks(path)]
    authors = (name for task in tasks for version in task.annotations for name in version.authors)
    annotators = chosen("--annotator", choices.annotator, authors)
    versions = [(task, _version(task, annotators, choices.drafts, collector.left_out)) for task in tasks]
    used = [(task, version, _rate(task, choices.frame_rate)) for task, version in versions if version]
    if drafts := sum(not task.annotations for task, *_ in used):
        console.say(f"warning: a model's drafts are taken as labels: {drafts:,}.")
    if rates := sorted({rate for *_, rate in used}):
        console.say(f"Counting {' or '.join(f'{rate:g}' for rate in rates[:10])} frames a second.")
    layout = choose_layout([version.tiers for _, version, _ in used], choices)
    originals = functools.cache(lambda: _by_uploaded_name(videos))
    for task, version, rate in used:
        collector.left_out["results that are no range of frames"] += version.others
        if not version.tiers:
            collector.left_out["tasks that were submitted without a range"] += 1
        elif video := _video(task, collector, originals):
            tiers = {name: [_in_seconds(s, rate) for s in spans] for name, spans in version.tiers.items()}
            collector.add(task.where, video, marks_of(task.where, tiers, layout, collector.left_out))
    return collector.annotations(settings, "--annotations, or by deleting the other task")


def _version(
    task: Task, annotators: list[str], drafts: bool, left_out: collections.Counter[str]
) -> Version | None:
    """One for each task, since two people's labels contradict each other, and their gaps too."""
    done = [version for version in task.annotations if not version.is_cancelled]
    left_out["cancelled annotations"] += len(task.annotations) - len(done)
    if not done:
        if drafts and task.predictions and not task.annotations:
            return _latest(task.predictions)
        is_draft = task.predictions and not task.annotations
        reason = "have only a model's draft, which --drafts takes" if is_draft else "nobody has labelled"
        left_out[f"tasks that {reason}"] += 1
        return None
    if annotators:
        by_each = ([version for version in done if name in version.authors] for name in annotators)
        own = next(filter(None, by_each), [])
    else:
        own = [version for version in done if version.is_ground_truth] or done
    if len(authors := sorted({version.authors[0] for version in own})) > 1:
        raise UserError(
            f"{task.where} was labelled by several people. Choose with --annotator NAME, or give several "
            f"names in order of preference:{listing(authors)}"
        )
    left_out["other annotators' annotations"] += len(done) - len(own)
    left_out["earlier annotations by the same annotator"] += len(own[1:])
    return _latest(own) if own else None


def _latest(versions: list[Version]) -> Version:
    return max(reversed(versions), key=lambda version: version.updated)


def _rate(task: Task, given: float | None) -> float:
    if given and task.project_rate and not math.isclose(given, task.project_rate):
        raise UserError(f"--frame-rate is {given:g}, but {task.where} states {task.project_rate:g}: drop it")
    if rate := given or task.project_rate or task.draft_rate:
        return rate
    raise UserError(
        f"{task.where} counts frames at a rate that the export does not state. Give --frame-rate: it is the "
        f"frameRate of <Video> in the project's labelling config, or {DEFAULT_RATE:g} if that has none, "
        "whatever the video's own rate"
    )


def _in_seconds(span: Span, rate: float) -> Span:
    return span._replace(start=round(span.start / rate, 6), stop=round(span.stop / rate, 6))


def _video(task: Task, collector: Collector, originals: Callable[[], dict[str, list[str]]]) -> str | None:
    path = path_in(task.url)
    if not (uploaded := _UPLOADED.fullmatch(path)):
        return collector.require(task.where, [path])
    if video := collector.find(task.where, [uploaded[1]]):
        return video
    if len(alike := originals().get(uploaded[2], [])) > 1:
        raise UserError(
            f"{task.where}: the upload {uploaded[1]} could be {' or '.join(alike[:5])}. "
            "Give that name to the right one"
        )
    return collector.require(task.where, alike or [uploaded[2]])


def _by_uploaded_name(videos: Path) -> dict[str, list[str]]:
    """An upload's spaces become underscores, and most of its punctuation is dropped."""
    found = collections.defaultdict(list)
    for path in walk(videos):
        name = re.sub(r"[^\w.-]", "", path.name.replace(" ", "_"))
        found[name].append(path.relative_to(videos).as_posix())
    return found
