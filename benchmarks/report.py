"""Turns the races' outcomes into Markdown."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from benchmarks.footage import CLIP_PERIOD, FPS
from benchmarks.races import Lap, Part, Row
from benchmarks.rounds import Failure, Outcome
from benchmarks.workload import CORES, Workload

Outcomes = Mapping[str, Mapping[str, Outcome]]  # by race and by contender
_QUIET = 0.1  # the share of the cores that other processes may use


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _seconds(row: Row, lap: Lap, outcomes: Outcomes) -> np.ndarray:
    """For each round."""
    name, part = (lap, "") if isinstance(lap, str) else lap
    own = [outcomes[race][name] for race in row.races]
    if failure := next((each.failure for each in own if each.failure), None):
        raise Failure(f"{name}: {failure}")
    return np.array(list(row.races.values())) @ np.array([each.seconds[part] for each in own])


def _ratio(row: Row, outcomes: Outcomes) -> list[str]:
    target = f"{'At most ' * row.at_most}{row.target:g}×" if row.target else ""
    try:
        ratios = _seconds(row, row.over, outcomes) / _seconds(row, row.under, outcomes)
    except Failure as failure:
        return [row.title, str(failure), "", target, ""]
    median, verdict = np.median(ratios), ""
    if row.target:
        is_met, *each = (x <= row.target if row.at_most else x >= row.target for x in (median, *ratios))
        verdict = ("Yes" if is_met else "No") + (", but not in every round" * (len(set(each)) > 1))
    return [row.title, f"{median:.2f}×", f"{ratios.min():.2f} to {ratios.max():.2f}", target, verdict]


def _times(parts: Sequence[Part], outcomes: Outcomes) -> Iterator[list[str]]:
    for title, race in (each for part in parts for each in part.races.items()):
        for name, outcome in outcomes[title].items():
            work, warm_up = f"{title}: {race.unit}", f"{outcome.warm_up:.0f} s" if outcome.warm_up else ""
            error = "" if outcome.error is None else f"{outcome.error:.1e}"
            if outcome.failure:
                yield [work, name, outcome.failure, "", "", error, warm_up]
            for lap, seconds in outcome.seconds.items():
                median, spread = f"{np.median(seconds):.3g}", f"{min(seconds):.3g} to {max(seconds):.3g}"
                who = f"{name}, {lap}" if lap else name
                yield [work, who, median, spread, str(len(seconds)), error, warm_up]


def _work(w: Workload) -> str:
    height, width = w.frame_size
    return (
        f"The recipe, inference and `predict` are EgoACO on {w.backbone}, T = {w.frames}, {w.size}², "
        f"M = {w.memory}, at batch {w.batch}, from synthetic {width}×{height} JPEGs. The timeline is "
        f"`laptop`'s at {w.laptop_size}², of {w.new_clips * CLIP_PERIOD} s of synthetic "
        f"{w.video_height}p{FPS} H.264, and its training has {w.labelled_clips} clips in "
        f"{w.labelled_clips * CLIP_PERIOD} s of {w.video_height // 2}p{FPS}. "
        f"Tuned PyTorch runs {'with' if w.torch_compile else 'without'} `torch.compile`."
    )


def markdown(
    machine: str, workload: Workload, parts: Sequence[Part], outcomes: Outcomes, busy_cores: Sequence[float]
) -> str:
    sections = [machine, _work(workload)]
    if (busy := statistics.fmean(busy_cores or [0])) > _QUIET * CORES:
        sections.append(
            f"**Other processes kept {busy:.1f} cores busy. That slows contenders unequally, "
            "so do not quote these ratios: run again on a quiet machine.**"
        )
    ratios = (_ratio(row, outcomes) for part in parts for row in part.rows)
    sections.append(table("Ratios", ["Work", "Median", "Spread", "Target", "Met"], ratios))
    header = ["Work", "Contender", "Seconds", "Spread", "Rounds", "Error", "Warm-up"]
    return "\n\n".join([*sections, table("Times", header, _times(parts, outcomes))])
