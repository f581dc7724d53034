import types

import jax
import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation import batch_size, evaluate
from tests.evaluation.helpers import KITCHEN


def papers_model(*overrides):
    return Description(load_config("epic55/egoaco_r2d34", overrides), KITCHEN)


def pretend(monkeypatch, *gigabytes):
    stats = [{"bytes_limit": each << 30} for each in gigabytes]
    devices = [types.SimpleNamespace(memory_stats=each.copy) for each in stats]
    monkeypatch.setattr(jax, "local_devices", lambda: devices)


def test_a_pods_batch_is_not_put_on_one_device(monkeypatch):
    description, clips = papers_model("batch_size=256"), []
    for gigabytes in ([1], [6], [12, 6], [12], [60]):
        pretend(monkeypatch, *gigabytes)
        clips.append(batch_size.clips_at_once(description))
    assert 1 == clips[0] < clips[1] == clips[2] < clips[3] < clips[4] <= 32


def test_validation_takes_no_more_views_than_training(monkeypatch):
    pretend(monkeypatch, 60)
    description = papers_model("batch_size=64", "run.micro_batches=2")
    assert batch_size.clips_at_once(description, devices=4) * description.views.test_views == 8


def test_hosts_follow_the_one_with_least_memory(monkeypatch):
    pretend(monkeypatch, 60)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "device_count", lambda: 8)
    monkeypatch.setattr(batch_size.multihost_utils, "process_allgather", lambda own: np.array([own, 3]))
    assert batch_size.global_batch_size(papers_model("batch_size=256")) == 24


def test_evaluate_advises_no_flag_that_it_refuses(monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Failed to allocate 9.00GiB")

    monkeypatch.setattr(evaluate, "read_model", exhausted)
    with pytest.raises(UserError, match="out of memory") as failure:
        egoaco_jax.evaluate("model")
    assert "--config" not in str(failure.value)
