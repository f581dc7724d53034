"""Times the other models and the commands, at sizes that nothing was tuned for.

python -m benchmarks.breadth

A model's figure is the FLOPs of its plain form a second, as a share of this run's matrix rate. A command
runs as a user runs it, first with an empty compilation cache and then again. Weights are random and the
footage is synthetic.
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
from benchmarks.profiling import matrix_product
from benchmarks.report import table
from benchmarks.turns import timed
from benchmarks.workload import Workload
from egoaco_jax import devices
from egoaco_jax.config import load_config
from egoaco_jax.data_prep import kitchen
from egoaco_jax.description import Description
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.process import tune_process
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.training.cost import count_macs, view_macs
from egoaco_jax.training.planning import describe_without_data
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.state import LiveState
from egoaco_jax.training.step import make_step, trace_step
from egoaco_jax.weights import Weights

# For each config: clips, frames and pixels.
MODELS = {
    "egoaco_r2d34": (3, 11, 192),
    "egoaco_r2d50": (2, 9, 224),
    "egoaco_r2plus1d34": (2, 9, 112),
    "hf_tsn_r2d50": (2, 9, 192),
    "hf_tsn_bn_inception": (2, 9, 224),
    "lsta_inception_v3": (2, 7, 299),
    "two_stream_r2d34": (2, 9, 224),
}


def _random_weights(description: Description) -> Weights:
    rng = np.random.default_rng(0)
    return {
        name: 0.01 * rng.standard_normal(like.shape, np.float32) + (like.ndim == 1)
        for name, like in description.abstract_weights().items()
    }


def _timed(step: Callable[[], Any], flops: float, matrix_rate: float) -> list[str]:
    first, *later = (timed(lambda: jax.block_until_ready(step())) for _ in range(4))
    each = float(np.median(later))
    return [f"{each:.2f} s", f"{flops / each / matrix_rate:.0%}", f"{first - each:.0f} s"]


def _model(name: str, matrix_rate: float) -> list[str]:
    """Inference on one view of each clip, and a step of the last stage."""
    clips, frames, size = MODELS[name]
    settings = [f"batch_size={clips}", f"data.frames={frames}", f"data.size={size}"]
    description = describe_without_data(load_config(f"epic55/{name}", settings))
    weights, mesh, rng = _random_weights(description), devices.data_mesh(), np.random.default_rng(0)
    inputs = {
        k: rng.integers(256, size=x.shape, dtype=x.dtype)
        for k, x in description.abstract_inputs(clips).items()
    }

    views = devices.shard({stream: x[:, None] for stream, x in inputs.items()}, mesh)
    infer = functools.partial(
        Scorer(description, description.build_model()).logits, devices.replicate(weights, mesh), views
    )
    inference = _timed(infer, 2 * clips * view_macs(description), matrix_rate)

    plan = plan_stages(description, weights)[-1]
    state = LiveState(Checkpoint(0, weights, {}), plan, mesh, make_step(description, plan, mesh))
    batch = {
        "inputs": inputs,
        "labels": np.zeros((clips, 3), np.int32),
        "positions": np.zeros(clips, np.uint32),
    }
    flops = 2 * count_macs(trace_step(description, plan, mesh))
    training = _timed(functools.partial(state.advance, devices.shard(batch, mesh)), flops, matrix_rate)
    return [f"`{name}`", f"{clips}×{frames}×{size}²", *inference, *training]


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
        "`explain`, one clip": lambda _: ["explain", run, *clip, "--out", folder / "pictures"],
        "`predict --timeline`, 8 s in windows of 2": lambda _: (
            ["predict", run, video, "--timeline", "--stop", 8, "--window", 2]
        ),
        "`evaluate`, 16 clips": lambda _: ["evaluate", run, "--split", "train"],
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
    parser.add_argument("--only", nargs="+", choices=[*MODELS, "commands"], default=[*MODELS, "commands"])
    wanted = parser.parse_args().only
    tune_process()
    if "commands" in wanted:  # first, while this process holds no device
        with tempfile.TemporaryDirectory(prefix="egoaco-benchmark-") as folder:
            rows = list(_commands(Path(folder)))
        print(table("Commands, with EgoACO R2D-34", ["Command", "First", "Again"], rows), end="\n\n")
    if models := [name for name in MODELS if name in wanted]:
        workload = Workload.choose(gpu=jax.default_backend() == "gpu", quick=False)
        multiply, flops = matrix_product(workload)
        rate = flops / min(timed(multiply) for _ in range(4))
        columns = ["Of the rate", "Compile"]
        header = ["Config", "Clips × frames × pixels", "Inference", *columns, "Last stage's step", *columns]
        rows = [_model(name, rate) for name in models]
        print(table(f"Models, against a matrix rate of {rate / 1e9:,.0f} GFLOP/s", header, rows))


if __name__ == "__main__":
    main()
