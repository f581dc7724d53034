"""The dataset and the models that egoaco-jax is raced with, made from the files that PyTorch reads."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from ml_collections import ConfigDict

from benchmarks.turns import Turns
from benchmarks.workload import (
    CLASSES,
    DATASET,
    FIRST_BATCH,
    LEARNING_RATE,
    STATE_DICT,
    TRAINED,
    UNTRAINED,
    clips_in,
)
from egoaco_jax.config import default_config
from egoaco_jax.data import index
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.data.pipeline import AugmentedFrames, TrainingBatches
from egoaco_jax.data.records import create_shard, to_record
from egoaco_jax.description import Description
from egoaco_jax.store.authors import Checkpoint
from egoaco_jax.store.exports import write_export
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import Vocabulary

_TRAINING_CLIPS, _FPS = 2048, 30


def _vocabulary() -> Vocabulary:
    verbs, nouns, actions = CLASSES
    names = (tuple(map(str, range(count))) for count in (verbs, nouns))
    return Vocabulary(next(names), next(names), tuple((i % verbs, i % nouns) for i in range(actions)))


def recipe(turns: Turns) -> ConfigDict:
    config, workload = default_config(), turns.workload
    config.batch_size = workload.batch
    # Without dropout, so that a first step can be checked.
    config.model.update(backbone=workload.backbone, memory_planes=workload.memory, dropout=0.0)
    config.data.update(frames=workload.frames, size=workload.size, dir=str(turns.folder / DATASET))
    for stage in config.stages:
        stage.learning_rate = LEARNING_RATE
    return config


def training_batches(turns: Turns) -> TrainingBatches:
    config, vocabulary = recipe(turns), _vocabulary()
    clips = list(open_dataset(config.data.dir)["train"])
    labels = np.array([vocabulary.encode(*clip.label or ()) for clip in clips], np.int32)
    frames = AugmentedFrames(clips, Description(config, vocabulary).views, config.seed)
    return TrainingBatches(frames, labels, config.seed, config.batch_size)


def _write_shard(path: Path, files: list[Path]) -> dict[str, Any]:
    writer = create_shard(path)
    for file in files:
        writer.write(to_record(file.read_bytes()))
    writer.close()
    return {
        "file": path.name,
        "key": "0",
        "content": "0",
        "records": len(files),
        "bytes": path.stat().st_size,
    }


def write_dataset(turns: Turns) -> None:
    """The very JPEGs that PyTorch reads, and the first batch that training takes from them, for all to check.

    `prepare` would encode them anew, and needs PyAV and TFDS, which a GPU machine may lack.
    """
    (folder := turns.folder / DATASET).mkdir()
    stored = clips_in(turns.folder)
    files, length = [file for clip in stored for file in clip.files], len(stored[0].files)
    shard = _write_shard(folder / "egoaco_benchmark-rgb.array_record-00000-of-00001", files)
    zeros: dict[str, Any] = dict.fromkeys(index.ClipEntry._fields, 0)
    height, width = turns.workload.frame_size
    like = index.ClipEntry(**zeros)._replace(video="pan", stop=length / _FPS, action=None, footage="pan")
    like = like._replace(height=height, width=width, num_frames=length, flow_stride=1, fps=_FPS)
    entries = [
        like._replace(id=str(i), verb=str(clip), noun=str(clip), rgb_record=clip * length)
        for i, clip in zip(range(_TRAINING_CLIPS), itertools.cycle(range(len(stored))))
    ]
    clips = index.to_json({"clips": entries, "splits": {"train": list(range(len(entries)))}})
    manifest = {
        "format_version": index.FORMAT_VERSION,
        "name": "benchmark",
        "fingerprint": index.checksum(clips),
        "settings": FrameSettings(height).to_json(),
        "has_flow": False,
        "subset": [],
        "classes": _vocabulary().to_json(),
        "official": {},
        "skipped_videos": [],
        "shards": {"rgb": [shard], "flow": []},
        "checksums": {index.CLIP_INDEX: index.checksum(clips)},
    }
    (folder / index.CLIP_INDEX).write_bytes(clips)
    (folder / index.MANIFEST).write_bytes(index.sealed(manifest))
    batch = training_batches(turns)(0, range(turns.workload.batch))
    np.savez(turns.folder / FIRST_BATCH, frames=batch["inputs"]["rgb"], labels=batch["labels"])


def write_models(turns: Turns) -> None:
    description, file = Description(recipe(turns), _vocabulary()), turns.folder / STATE_DICT
    trained = Checkpoint(safetensors.numpy.load_file(file), str(file)).weights(description)
    twin = description.build_model().twin
    for name, weights in {
        TRAINED: trained,
        UNTRAINED: {name: trained[twin(name)] for name in trained},
    }.items():
        (folder := epath.Path(turns.folder, name)).mkdir()
        write_export(folder, description, weights, card="")
