"""Training in `fast`, against the same in float32."""

import jax
import numpy as np
import pytest

from egoaco_jax import precision
from egoaco_jax.weights import nest
from tests.helpers import random_inputs, random_like, tiny
from tests.training.jobs import Job

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_in_int8")]


@pytest.mark.parametrize("cached_views", [0, 2])
def test_every_stage_follows_float32_and_resumes_exactly(dataset, egoaco, cached_views, tmp_path):
    jobs = {name: Job(dataset, tmp_path / name) for name in ("exact", "fast", "resumed")}
    settings = {"cached_views": cached_views, "run.feature_store": tmp_path / "store"}
    settings |= {"data.validation_split": "test", "stages.1.epochs": 0}
    egoaco(*jobs["exact"].flags(settings))
    egoaco(*jobs["fast"].flags(settings), "--precision", "fast")
    exact, fast = (np.array([line["loss"] for line in jobs[name].logged()]) for name in ("exact", "fast"))
    assert len(fast) == 8 and (fast != exact).all()
    np.testing.assert_allclose(fast, exact, rtol=0.02)
    stores = [folder.name for folder in tmp_path.glob("store/*")]
    assert sum("-int" in name for name in stores) == len(stores) / 2 == cached_views

    resumed, settings = jobs["resumed"], settings | {"run.dtype": "fast"}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            "egoaco_jax.training.state.LiveState.hosts_agree_to_stop", lambda state: state.step == 6
        )
        egoaco(*resumed.flags(settings))
    assert resumed.steps()[-1] == 6
    egoaco(*resumed.flags(settings))
    resumed.assert_same_as(jobs["fast"])


def test_gradients_from_bfloat16_products_are_near_float32s(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: True)
    description = tiny("model.backbone=resnet18", "model.memory_planes=64", "model.pooling=attentional")
    weights, inputs = random_like(description.abstract_weights()), random_inputs(description, 2)
    trained = {
        name: x for name, x in weights.items() if "/kernel" in name and ("lsta" in name or "conv5" in name)
    }

    def gradients(name):
        model = description.with_precision(name).build_model()

        def loss(trained, weights):
            return (model.apply(nest(weights | trained), inputs).action ** 2).sum()

        return jax.jit(jax.grad(loss))(trained, weights)

    fast, exact = gradients("fast"), gradients("float32")
    errors = [np.linalg.norm(fast[name] - exact[name]) / np.linalg.norm(exact[name]) for name in trained]
    assert np.median(errors) > 1e-4 and max(errors) < 0.2, errors
