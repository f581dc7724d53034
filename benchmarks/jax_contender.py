"""egoaco-jax as a contender: the product's own step, input pipeline and scorer, with default settings."""

import functools
import itertools
import tempfile
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from benchmarks import timing
from benchmarks.workload import CLASSES, LEARNING_RATE, STAGES, WEIGHTS_FILE, Workload, clips_in
from egoaco_jax import devices
from egoaco_jax.config import default_config
from egoaco_jax.data.pipeline import AugmentedFrames, TrainingBatches, prefetched
from egoaco_jax.description import Description
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.process import tune_process
from egoaco_jax.store import authors
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.state import LiveState
from egoaco_jax.training.step import make_step
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights

_EPIC_55_TRAINING_CLIPS = 28_472


def describe(workload: Workload) -> Description:
    config = default_config()
    config.batch_size = workload.batch
    config.model.backbone, config.model.memory_planes = workload.backbone, workload.memory
    config.data.frames, config.data.size = workload.frames, workload.size
    for stage in config.stages:
        stage.learning_rate = LEARNING_RATE
    verbs, nouns, actions = CLASSES
    pairs = itertools.islice(itertools.product(range(verbs), range(nouns)), actions)
    names = (tuple(map(str, range(count))) for count in (verbs, nouns))
    return Description(
        config, Vocabulary(next(names), next(names), tuple(pairs)), training_clips=_EPIC_55_TRAINING_CLIPS
    )


def load_weights(description: Description, folder: Path) -> Weights:
    file = folder / WEIGHTS_FILE
    return authors.Checkpoint(safetensors.numpy.load_file(file), str(file)).weights(description)


def stored_clips(workload: Workload, folder: Path) -> list[Any]:
    """The very JPEGs that PyTorch reads, in a shard. `prepare` would need PyAV and TFDS to put them there."""
    # Imported here, so that the step can still be timed on a machine without their libraries.
    from egoaco_jax.data.dataset import Clip
    from egoaco_jax.data.index import ClipEntry
    from egoaco_jax.data.records import Records, create_shard, to_record

    clips, shard = clips_in(folder), Path(tempfile.mkdtemp(dir=folder), "frames.array_record")
    writer = create_shard(shard)
    for clip in clips:
        for file in clip.files:
            writer.write(to_record(file.read_bytes()))
    writer.close()
    length = len(clips[0].files)
    dataset: Any = types.SimpleNamespace(records={"rgb": Records([shard], [len(clips) * length])})
    unused: dict[str, Any] = dict.fromkeys(ClipEntry._fields)
    height, width = workload.frame_size
    entry = ClipEntry(**unused)._replace(height=height, width=width, num_frames=length)
    return [Clip(dataset, entry._replace(id=str(i), rgb_record=i * length)) for i in range(len(clips))]


def _training_batches(description: Description, clips: list[Any], folder: Path) -> Callable[[int], Any]:
    """As many clips as EPIC-55 has, by repeating the stored ones."""
    repeats = _EPIC_55_TRAINING_CLIPS // len(clips)
    clips, labels = clips * repeats, np.array([clip.labels for clip in clips_in(folder)] * repeats, np.int32)
    size = description.config.batch_size
    batches = TrainingBatches(AugmentedFrames(clips, description.views, seed=0), labels, 0, size)
    return functools.partial(batches, rows=range(size))


def input_rate(workload: Workload, folder: Path) -> float:
    load_batch = _training_batches(describe(workload), stored_clips(workload, folder), folder)

    def load_all() -> int:
        with prefetched(load_batch, range(workload.clips_per_core // workload.batch), workers=0) as batches:
            return sum(1 for _ in batches)

    return timing.frames_a_cpu_second(load_all, workload)


def matrix_product(workload: Workload) -> Callable[[], jax.Array]:
    side, dtype = workload.matrix_side, jnp.bfloat16 if workload.gpu else jnp.float32
    matrix = jnp.asarray(np.random.default_rng(0).standard_normal((side, side), np.float32), dtype)
    return lambda: matrix @ matrix


class Ours:
    def __init__(self, workload: Workload, folder: Path) -> None:
        tune_process()
        self.workload, self.folder = workload, folder
        self.description, self.mesh = describe(workload), devices.data_mesh()
        self.weights = load_weights(self.description, folder)
        self.scorer = Scorer(self.description, self.description.build_model())
        self._scored_weights: Weights = {}

    def start(self, job: str) -> tuple[Callable[[Any], Any], Any]:
        frames, labels = self.workload.random_batch()
        if job == "inference":
            self._scored_weights = devices.replicate(self.weights, self.mesh)
            views = devices.shard({"rgb": frames.reshape(-1, 2, *frames.shape[1:])}, self.mesh)
            return lambda views: self.scorer.logits(self._scored_weights, views), views

        self._scored_weights = {}
        model = self.description.build_model()
        self.weights = {name: self.weights[model.twin(name)] for name in self.weights}
        plan = plan_stages(self.description, self.weights)[STAGES[job] - 1]
        model = model.sharing_branches(self.weights) if plan.freezes_backbone else model
        step = make_step(self.description, plan, self.mesh, model)
        state = LiveState(Checkpoint(plan.steps.start, self.weights, {}), plan, self.mesh, step)
        batch = {
            "inputs": {"rgb": frames},
            "labels": labels.astype(np.int32),
            "positions": np.arange(len(labels), dtype=np.uint32),
        }
        return state.advance, devices.shard(batch, self.mesh)

    def wait(self, result: Any) -> None:
        jax.block_until_ready(result)

    def action_logits(self, result: Any) -> np.ndarray:
        return np.asarray(result["action"])

    def seconds_from_disk(self, job: str, step: Callable[[Any], Any]) -> float:
        clips = stored_clips(self.workload, self.folder)
        if job == "inference":
            return self._seconds_scoring(clips)
        load = _training_batches(self.description, clips, self.folder)
        steps = range(timing.batches_needed(self.workload))
        with prefetched(load, steps, self.description.config.run.workers) as loaded:
            batches = (devices.shard(batch, self.mesh) for batch in loaded)
            return timing.seconds_on(batches, step, self.wait, self.workload)

    def _seconds_scoring(self, clips: list[Any]) -> float:
        """The scorer has its own loop, which calls back when it has started a batch and finished the last."""
        settle, timed = self.workload.steps_to_settle, self.workload.steps_from_disk
        clips = list(itertools.islice(itertools.cycle(clips), (settle + timed) * self.workload.batch // 2))
        called, started = time.perf_counter(), []
        self.scorer(self._scored_weights, clips, lambda: started.append(time.perf_counter()))
        return time.perf_counter() - (started[settle] if settle else called)

    def peak_device_bytes(self) -> int:
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]

    def matrix_product(self) -> Callable[[], jax.Array]:
        return matrix_product(self.workload)
