"""A small job from video to checkpoint, by the code that every job runs."""

import contextlib
import json
from pathlib import Path

import cv2
import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.checkup.findings import REPORT_IT, Finding
from egoaco_jax.config import load_config, stage
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Dataset, open_dataset
from egoaco_jax.data_prep import kitchen
from egoaco_jax.data_prep.convert import Options, convert
from egoaco_jax.data_prep.own_tables import read_segment_tables
from egoaco_jax.files import absolute
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.loop import Trainer
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.weights import checksum

_CLIPS, _FRAMES, _SIZE = 4, 20, (256, 456)  # EPIC-KITCHENS' size
_STEPS, _LOSS_LEFT = 12, 0.9
_REMEDY = f"Do not train on this machine, and {REPORT_IT}"


def synthetic_dataset(folder: Path) -> Dataset:
    """The demo's kitchen, with a grain that makes its JPEGs as costly to decode as real ones."""
    scenes, random = list(kitchen.scenes("train", _CLIPS)), np.random.default_rng(0)
    grain = cv2.resize(random.integers(0, 32, (128, 228, 3), np.uint8), _SIZE[::-1])
    frames = (
        cv2.subtract(cv2.resize(scene.frames[i * len(scene.frames) // _FRAMES], _SIZE[::-1]), grain)
        for scene in scenes
        for i in range(_FRAMES)
    )
    kitchen.write_video(folder / "kitchen.mp4", frames, _FRAMES, _SIZE)
    rows = [f"kitchen.mp4,{i},{i + 1},{scene.verb},{scene.noun},train\n" for i, scene in enumerate(scenes)]
    (table := folder / "segments.csv").write_text("".join(["video,start,stop,verb,noun,split\n", *rows]))
    segments = read_segment_tables([table], folder, FrameSettings())
    convert(segments, folder / "dataset", Options(usable_cores(), background=False))
    return open_dataset(folder / "dataset")


def rehearse(dataset: Dataset, folder: Path) -> Finding:
    """Trains over all hosts, and then opens the run as a resumed job does."""
    config = load_config("tiny")
    config.model.update(family="tsn", formulation="released", dropout=0.0)
    # Every step sees the same views of all clips, so the loss has to fall.
    config.data.update(whole_frame=True, train_scales=(1.0,), flip=False, temporal_jitter=False)
    config.batch_size = _CLIPS * jax.device_count()
    epochs = _STEPS * jax.device_count()
    config.stages = (stage("check", ("head", "@branches"), epochs, 3e-3, optimizer="adam"),)
    config.run.update(workers=0, log_every_steps=1, stall_minutes=5.0)
    data, run = TrainingData(config, dataset), absolute(folder)

    with contextlib.ExitStack() as exits:
        trainer = Trainer(data, run, exits)
        trainer.train()
    with contextlib.ExitStack() as exits:
        trained, restored = trainer.latest, Trainer(data, run, exits).latest
    if checksum(restored.weights) != checksum(trained.weights):
        return Finding("training", "failed", "The restored weights are not those that were trained", _REMEDY)
    summary = f"{_STEPS} steps, saved and restored exactly"
    if not devices.is_leader():
        return Finding("training", "ok", summary)
    losses = [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    summary += f"; the loss went from {losses[0]:.2f} to {losses[-1]:.2f}"
    if losses[-1] > _LOSS_LEFT * losses[0]:
        return Finding("training", "failed", summary, _REMEDY, {"losses": losses})
    return Finding("training", "ok", summary, figures={"losses": losses})
