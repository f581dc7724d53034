"""Times the other models and the commands, at sizes that nothing was tuned for.

python -m benchmarks.breadth

A model is timed in `float32` and in `fast`. A command runs as a user runs it, first with empty caches and
then again. Weights are random and the footage is synthetic.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.commands import overrides
from benchmarks.report import table
from benchmarks.turns import timed
from egoaco_jax import devices
from egoaco_jax.config import load_config
from egoaco_jax.data_prep import kitchen
from egoaco_jax.description import Description
from egoaco_jax.inference.model import Model
from egoaco_jax.process import tune_process
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.training.planning import describe_without_data
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.state import LiveState
from egoaco_jax.training.step import make_step
from egoaco_jax.weights import Weights

# For each: its config and backbone, and its clips, frames and pixels.
MODELS = {
    "egoaco_r2d34": ("epic55/egoaco_r2d34", "resnet34", 3, 11, 192),
    "egoaco_r2d50": ("epic55/egoaco_r2d50", "resnet50", 2, 9, 224),
    "egoaco_r2plus1d34": ("epic55/egoaco_r2plus1d34", "r2plus1d_34", 1, 5, 112),
    "hf_tsn_bn_inception": ("epic55/hf_tsn_bn_inception", "bn_inception", 2, 9, 224),
    "lsta_inception_v3": ("epic55/lsta_inception_v3", "inception_v3", 2, 7, 299),
    "two_stream_r2d34": ("epic55/two_stream_r2d34", "resnet34", 2, 9, 224),
    "dinov2_small": ("laptop", "dinov2_small", 3, 7, 168),
    "dinov2_base": ("laptop", "dinov2_base", 1, 5, 252),
    "siglip_base": ("laptop", "siglip_base", 1, 6, 192),
    "vjepa2_large": ("laptop", "vjepa2_large", 1, 2, 192),
}


def _random_weights(description: Description) -> Weights:
    rng = np.random.default_rng(0)
    return {
        name: 0.01 * rng.standard_normal(like.shape, np.float32) + (like.ndim == 1)
        for name, like in description.abstract_weights().items()
    }


def _in_alternation(steps: list[Callable[[], Any]]) -> list[str]:
    """Of float32 and of fast: a call's time, and how much longer the first one took."""
    first, *later = ([timed(step) for step in steps] for _ in range(4))
    exact, fast = usual = np.median(later, 0)
    waits = " and ".join(f"{wait:.0f}" for wait in first - usual)
    return [f"{exact:.2f} s", f"{fast:.2f} s", f"{exact / fast:.1f}×", f"{waits} s"]


def _training_step(description: Description, weights: Weights, inputs: Any) -> Callable[[], Any]:
    plan, mesh, clips = plan_stages(description, weights)[-1], devices.data_mesh(), len(inputs["rgb"])
    model = description.build_model(plan.settings)
    rest = {"labels": np.zeros((clips, 3), np.int32), "positions": np.zeros(clips, np.uint32)}

    @functools.cache
    def started() -> tuple[IntegerStages, LiveState]:
        integers = IntegerStages.of(description, model, weights, plan.frozen_stages)
        step = make_step(description, plan, mesh, model, integers.depth)
        return integers, LiveState(Checkpoint(0, weights, {}), plan, mesh, step)

    def advance() -> None:
        integers, state = started()
        jax.block_until_ready(state.advance(devices.shard(rest | {"inputs": integers(inputs)}, mesh)))

    return advance


def _model(name: str, trains: bool) -> list[str]:
    """`model.logits`, or a step of the last stage."""
    recipe, backbone, clips, frames, size = MODELS[name]
    settings = [
        f"model.backbone={backbone}",
        f"batch_size={clips}",
        f"data.frames={frames}",
        f"data.size={size}",
    ]
    config = load_config(recipe, [*settings, "data.name=epic55"])
    config.stages[-1].epochs = 1.0
    description, rng = describe_without_data(config), np.random.default_rng(0)
    weights, shapes = _random_weights(description), description.views.shapes(clips)
    inputs = {stream: rng.integers(256, size=shape, dtype=np.uint8) for stream, shape in shapes.items()}
    steps = [
        _training_step(each, weights, inputs)
        if trains
        else functools.partial(Model(each, weights).logits, *inputs.values())
        for each in map(description.with_precision, ("float32", "fast"))
    ]
    return [f"`{name}`", f"{clips}×{frames}×{size}²", *_in_alternation(steps)]


def _commands(folder: Path) -> Iterator[list[str]]:
    dataset = kitchen.prepared(folder, train_clips=16)
    video, run = folder / "videos" / "test0.mp4", folder / "run0"
    recipe = ["--config", "epic55/egoaco_r2d34", *overrides({"data.dir": dataset, "batch_size": 2})]
    three_steps = overrides({"model.weights": "random", **{f"stages.{i}.epochs": 0 for i in (0, 1)}})
    three_steps += overrides({"stages.2.epochs": 3 / 8})
    clip = [video, "--start", 2, "--stop", 4.5]
    commands: dict[str, Callable[[int], list[Any]]] = {
        "`--help`": lambda _: ["--help"],
        "`plan --no-memory`": lambda _: ["plan", "--no-memory", *recipe],
        "`train`, three steps of stage 3": lambda i: [*recipe, *three_steps, "--workdir", folder / f"run{i}"],
        "`predict`, one clip": lambda _: ["predict", run, *clip],
        "The same in `fast`": lambda _: ["predict", run, *clip, "--precision", "fast"],
        "`explain`, one clip": lambda _: ["explain", run, *clip, "--out", folder / "pictures"],
        "`predict --timeline`, 8 s in windows of 2": lambda _: (
            ["predict", run, video, "--timeline", "--stop", 8, "--window", 2]
        ),
        "`evaluate`, 16 clips": lambda _: ["evaluate", run, "--split", "train"],
        "The same, in `fast`": lambda _: ["evaluate", run, "--split", "train", "--precision", "fast"],
        "`features`, 16 clips": lambda i: [
            "features",
            run,
            "--split",
            "train",
            "--out",
            folder / f"features{i}",
        ],
        "`export --onnx`": lambda i: ["export", run, "--onnx", "--out", folder / f"export{i}"],
    }
    for number, (name, words) in enumerate(commands.items()):
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / f"cache{number}")}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        row = [name]
        for attempt in range(2):
            command = [sys.executable, "-m", "egoaco_jax.main", *map(str, words(attempt))]
            start = time.monotonic()
            subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
            row.append(f"{time.monotonic() - start:.1f} s")
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["commands", "inference", "training"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="egoaco-benchmark-") as folder:
        if "commands" in args.only:  # first, while this process holds no device
            rows = list(_commands(Path(folder)))
            print(
                table("Commands, with EgoACO R2D-34", ["Command", "First", "Again"], rows),
                end="\n\n",
                flush=True,
            )
        os.environ["XDG_CACHE_HOME"] = folder
        tune_process()
        header = ["Model", "Clips × frames × pixels", "`float32`", "`fast`", "Gain", "The first call's wait"]
        for part, title in (("inference", "`model.logits`"), ("training", "A step of the last stage")):
            if part in args.only:
                rows = [_model(name, part == "training") for name in args.models]
                print(table(title, header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
