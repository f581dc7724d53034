"""Starts or resumes a run: finds its dataset, hands over to the loop, and says how it ended."""

import contextlib
from collections.abc import Iterable
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.cluster import join_cluster
from egoaco_jax.config import with_overrides
from egoaco_jax.config_checks import check_batch, check_config
from egoaco_jax.console import logging_left_alone, say
from egoaco_jax.data.bucket_records import announce_copies
from egoaco_jax.data.dataset import Dataset, open_dataset
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.evaluate import calibrated_on, held_out_split
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.failures import named_failures
from egoaco_jax.files import absolute, check_writable, is_remote, located
from egoaco_jax.store.runs import newest_step, own_description
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.loop import Trainer
from egoaco_jax.training.reporting import announce_hardware


class TrainedRun(dict[str, Any]):
    """A finished run. As a dictionary, it is its last validation, with the keys of `evaluate --json`."""

    def __init__(
        self, folder: epath.Path, steps: int, validation: Evaluation | None, held_out: str | None
    ) -> None:
        super().__init__(validation.to_json() if validation else {"step": steps, "steps": steps})
        self.folder, self.steps, self.validation = folder, steps, validation
        self.held_out_split = held_out  # the one that `evaluate` scores by default


def train_and_evaluate(config: ConfigDict, workdir: epath.PathLike) -> TrainedRun:
    """Trains in `workdir`, or resumes there. Where the environment names a cluster, it joins that."""
    check_config(config)
    folder = absolute(workdir)
    with named_failures(is_training=True):
        return train_on(opened_for_training(config, folder), config, folder)


def opened_for_training(config: ConfigDict, folder: epath.Path) -> Dataset:
    """The config's dataset, once the devices and the folder are known to be fit."""
    join_cluster()
    announce_hardware(config.run.dtype)
    check_batch(config, jax.device_count())
    if devices.is_leader():
        check_writable(folder)
    dataset = _dataset(config, folder)
    announce_copies(dataset.records["rgb"])
    return dataset


@logging_left_alone()
def train_on(dataset: Dataset, config: ConfigDict, folder: epath.Path) -> TrainedRun:
    with contextlib.ExitStack() as exits:
        trainer = Trainer(TrainingData(config, dataset), folder, exits)
        validation = trainer.train()
        if validation and trainer.folder and validation.scores.has_held_out_labels:
            trainer.folder.calibrate(calibrated_on(validation.scores, dataset, trainer.latest.step))
        if config.timeline.train:
            trainer.train_temporal_head()
    devices.on_any_host(False)  # No host may go on to read the run before the leader has saved all of it.
    return TrainedRun(folder, trainer.latest.step, validation, held_out_split(config, dataset))


def run_config(workdir: epath.PathLike, overrides: Iterable[str] = ()) -> ConfigDict:
    """The config that a run was started with."""
    description = own_description(absolute(workdir))
    if description is None:
        raise UserError(f"{workdir} holds no run, or its run.json is damaged: name the recipe with --config")
    return with_overrides(description.config, overrides)


def _dataset(config: ConfigDict, folder: epath.Path) -> Dataset:
    path = config.data.dir
    if not path and config.data.synthetic_clips:
        path = _kitchen(folder / "kitchen", config.data.synthetic_clips)
    if not path:
        raise UserError(
            "name the dataset with --config.data.dir=DATASET, the --out folder of `egoaco prepare`"
        )
    dataset = _version_under_way(open_dataset(path), folder) if devices.is_leader() else None
    fingerprint = devices.text_from_leader(dataset.fingerprint if dataset else "")
    return dataset or open_dataset(path, fingerprint=fingerprint)


def _kitchen(folder: epath.Path, clips: int) -> str:
    """Each host renders its own, unless it goes to a bucket."""
    from egoaco_jax.data_prep import kitchen  # with PyAV and TFDS, which training does not need

    if not is_remote(folder):
        return str(kitchen.prepared(located(folder), clips))
    return devices.text_from_leader(str(kitchen.prepared(folder, clips)) if devices.is_leader() else "")


def _version_under_way(newest: Dataset, folder: epath.Path) -> Dataset:
    """An unfinished run ends on the data that it began with, also if that folder was prepared again."""
    earlier, step = own_description(folder), newest_step(folder)
    if earlier and step and step != earlier.steps and earlier.dataset_fingerprint != newest.fingerprint:
        with contextlib.suppress(UserError):  # If it is gone, the run is refused with the differences.
            dataset = open_dataset(newest.path, fingerprint=earlier.dataset_fingerprint)
            say(f"{newest.path} was prepared again. This run goes on with the version that it began with.")
            return dataset
    return newest
