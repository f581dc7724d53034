"""egoaco-jax as a contender, through the calls and commands that users have, at their default settings."""

import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import egoaco_jax
from benchmarks import footage, material
from benchmarks.turns import Turns, timed
from benchmarks.workload import DINOV2, FIRST_BATCH, LABELLED_VIDEO, LAPTOP, NEW_VIDEO, TRAINED, UNTRAINED
from egoaco_jax.config import load_config
from egoaco_jax.data.pipeline import prefetched

# In `fast` on a CPU, a step's frozen layers overlap the rest of the step before, except just after a pause.
_FAST_STEPS_A_ROUND = 2
_CLIP_SECONDS = 2.0, 4.5


def _loaded(folder: Path, precision: str) -> Any:
    egoaco_jax.tune_process()
    return egoaco_jax.load(folder, precision=precision)


def _logits(model: Any, frames: np.ndarray) -> np.ndarray:
    prediction = model.logits(frames)
    return np.concatenate([prediction.verb, prediction.noun, prediction.action], -1, dtype=np.float32)


def inference(turns: Turns, precision: str) -> None:
    model, steps = _loaded(turns.folder / TRAINED, precision), turns.workload.steps_a_round
    logits = functools.partial(_logits, model, frames := np.load(turns.folder / FIRST_BATCH)["frames"])
    turns.repeat({"logits": logits()}, lambda: [logits() for _ in range(steps)], steps * len(frames))


def training(turns: Turns, precision: str, stage: int, is_alone: bool = False) -> None:
    """One stage of a real run, held between its steps. A step `is_alone` if it gets the same batch again."""
    from egoaco_jax.training.state import LiveState

    egoaco_jax.tune_process()
    config, workload, advance = material.recipe(turns), turns.workload, LiveState.advance
    config.update(init_from=(str(turns.folder / UNTRAINED),), stages=(config.stages[stage - 1],))
    config.run.update(dtype=precision, checkpoint_minutes=1e6)
    steps = _FAST_STEPS_A_ROUND if precision == "fast" and not workload.gpu else workload.steps_a_round
    results: dict[str, Any] = {}
    start = 0.0

    def advance_in_turns(state: LiveState, *batch: Any, **options: Any) -> Any:
        nonlocal start
        while True:
            report = advance(state, *batch, **options)
            if state.step == 1:
                results.update(
                    {"loss": report.averages["loss"].compute(), "gradient norm": report.gradient_norm}
                )
            if (taken := state.step - 1 - workload.steps_to_settle) >= 0 and taken % steps == 0:
                jax.block_until_ready(report)
                seconds = (time.perf_counter() - start) / steps / workload.batch
                turns.done({"": seconds}) if taken else turns.ready(results)
                start = time.perf_counter()
            if not is_alone:
                return report

    with mock.patch.object(LiveState, "advance", advance_in_turns):
        egoaco_jax.train_and_evaluate(config, tempfile.mkdtemp(dir=turns.folder))


def loading(turns: Turns) -> None:
    egoaco_jax.tune_process()
    workload = turns.workload
    load = functools.partial(material.training_batches(turns), rows=range(workload.batch))

    def load_all() -> None:
        with prefetched(load, range(workload.input_clips // workload.batch), workers=0) as batches:
            sum(1 for _ in batches)

    turns.ready({"shape": [load(0)["inputs"]["rgb"].size]})
    while True:
        turns.done({"": timed(load_all, time.process_time) / workload.input_clips})


def prediction(turns: Turns, precision: str) -> None:
    """Of one clip: by the command, by a loaded model, and the model's own work on its two views."""
    folder, video, (start, stop) = turns.folder / TRAINED, turns.folder / NEW_VIDEO, _CLIP_SECONDS
    words = "predict", folder, video, "--start", start, "--stop", stop, "--precision", precision, "--json"
    command = [sys.executable, "-m", "egoaco_jax.main", *map(str, words)]
    model, views = _loaded(folder, precision), np.load(turns.folder / FIRST_BATCH)["frames"][:2]
    laps: dict[str, Callable[[], Any]] = {
        "the command": lambda: subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout,
        "`model.predict`": lambda: model.predict(video, start, stop),
        "`model.logits`": lambda: model.logits(views),
    }
    printed, ranking, _ = (work() for work in laps.values())
    both = json.loads(printed)[0]["verbs"], ranking.to_json()["verbs"]
    turns.ready({"verbs": np.log([[guess["probability"] for guess in guesses] for guesses in both])})
    while True:
        turns.done({lap: timed(work) for lap, work in laps.items()})


def timeline(turns: Turns, precision: str) -> None:
    model, clips = _loaded(turns.folder / LAPTOP, precision), turns.workload.new_clips

    def find() -> list[Any]:
        return list(model.timeline(turns.folder / NEW_VIDEO))

    results = {
        "timeline": footage.by_step(find(), clips),
        "logits": _logits(model, footage.still_clips(turns)),
    }
    turns.repeat(results, find, clips * footage.CLIP_PERIOD / 60)


def _train_laptop(turns: Turns, project: Path, actions: list[footage.Action], updates: int) -> Path:
    """From a table to a trained run. The `project` keeps its dataset and its stored features."""
    rows = [
        ("video", *footage.Action._fields, "split"),
        *((LABELLED_VIDEO, *each, "train") for each in actions),
    ]
    (table := project / "segments.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    egoaco_jax.prepare(annotations=table, videos=turns.folder, out=project / "dataset", overwrite=True)
    config, run = load_config("laptop"), Path(tempfile.mkdtemp(dir=project))
    config.model.weights = str(turns.folder / DINOV2 / "model.safetensors")
    config.data.update(dir=str(project / "dataset"), size=turns.workload.laptop_size)
    config.run.feature_store = str(project / "features")
    config.timeline.updates = updates
    egoaco_jax.train_and_evaluate(config, run)
    return run


def write_laptop_model(turns: Turns) -> None:
    egoaco_jax.tune_process()
    project, actions = Path(tempfile.mkdtemp(dir=turns.folder)), footage.actions(footage.SHORT_CLIPS)
    egoaco_jax.export(_train_laptop(turns, project, actions, footage.SHORT_UPDATES), turns.folder / LAPTOP)


def laptop_training(turns: Turns) -> None:
    egoaco_jax.tune_process()
    workload = turns.workload

    def train_twice() -> tuple[dict[str, Path], dict[str, float]]:
        project, runs, seconds = Path(tempfile.mkdtemp(dir=turns.folder)), {}, {}
        for lap in ("first", "relabelled"):
            start, actions = (
                time.perf_counter(),
                footage.actions(workload.labelled_clips, lap == "relabelled"),
            )
            runs[lap] = _train_laptop(turns, project, actions, workload.temporal_updates)
            seconds[lap] = time.perf_counter() - start
        return runs, seconds

    def learnt(run: Path) -> list[str]:
        stop = footage.SHORT_CLIPS * footage.CLIP_PERIOD
        found = egoaco_jax.load(run).timeline(turns.folder / LABELLED_VIDEO, stop=stop)
        return footage.by_step(found, footage.SHORT_CLIPS)

    turns.ready({lap: learnt(run) for lap, run in train_twice()[0].items()})
    while True:
        turns.done(train_twice()[1])
