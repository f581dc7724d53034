"""Whole training steps, and the other optimizers and schedules, against PyTorch's."""

import jax
import numpy as np
import optax
import pytest

from egoaco_jax import devices
from egoaco_jax.config import stage
from egoaco_jax.store import authors
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.state import LiveState
from egoaco_jax.training.step import make_step
from tests.helpers import random_inputs, tiny

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")
STEPS = 4


@pytest.mark.slow
def test_every_stage_takes_the_steps_of_torchs_sgd_and_leaves_frozen_weights_alone():
    from benchmarks.torch_released import EgoACO, total_loss

    rates = {"stages.2.learning_rate": 0.01}  # large enough that conv4_x's steps stand out from rounding
    settings = {"model.backbone": "resnet18", "model.formulation": "released", "model.dropout": 0} | rates
    description = tiny(
        *(f"{key}={value}" for key, value in settings.items()),
        "batch_size=2",
        "data.frames=2",
        clips=2 * STEPS,
    )
    torch.manual_seed(0)
    model = EgoACO("resnet18", (3, 2, 4), memory=8, memory_entries=4, grid=2)
    model.consensus.dropout.p = 0

    def converted():
        state = {key: value.numpy().copy() for key, value in model.state_dict().items()}
        return authors.Checkpoint(state, "the PyTorch model").weights(description)

    frames, labels = random_inputs(description, STEPS, 2)["rgb"], np.array([[0, 1, 1], [1, 0, 2]], np.int32)
    normalised = (frames - description.preprocessing.mean) / description.preprocessing.std
    clips = torch.tensor(normalised, dtype=torch.float32).movedim(-1, -3)
    mesh = devices.data_mesh()
    for number, plan in enumerate(plan_stages(description, converted()), 1):
        before = converted()
        shared = description.build_model().sharing_branches(before) if plan.freezes_backbone else None
        step = make_step(description, plan, mesh, shared)
        state = LiveState(Checkpoint(plan.steps.start, before, {}), plan, mesh, step)
        model.freeze(number)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.SGD(trained, 0.01, momentum=0.9, weight_decay=5e-4)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        for i in range(STEPS):
            batch = {"inputs": {"rgb": frames[i]}, "labels": labels, "positions": np.zeros(2, np.uint32)}
            report = state.advance(devices.shard(batch, mesh))
            optimizer.zero_grad()
            loss = total_loss(model(clips[i]), torch.tensor(labels).long())
            loss.backward()
            optimizer.step()
            schedule.step()
            assert report.averages["loss"].compute() == pytest.approx(loss.item(), rel=1e-5)

        ours, theirs = jax.device_get(state.weights), converted()
        assert plan.trainable == {name for name in before if not np.array_equal(theirs[name], before[name])}
        for name, start in before.items():
            moved = np.linalg.norm(theirs[name] - start)
            rounding = 2e-7 * np.linalg.norm(start) * (name in plan.trainable)
            assert np.linalg.norm(ours[name] - theirs[name]) <= 1e-2 * moved + rounding, name


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("schedule", ["step", "exponential"])
def test_the_challenge_reports_optimizers_and_schedules(optimizer, schedule):
    description = tiny("model.formulation=released", clips=3 * tiny().config.batch_size)
    description.config.stages = (
        stage("all", ("*",), 5, 0.1, optimizer=optimizer, schedule=schedule, milestones=(1, 3), decay=0.5),
    )
    (plan,) = plan_stages(description, ["params/head/w"])
    ours = np.linspace(-1, 1, 5, dtype=np.float32)
    theirs, state = torch.tensor(ours, requires_grad=True), plan.optimizer.init(ours)
    kinds = {"sgd": lambda *a, **k: torch.optim.SGD(*a, momentum=0.9, **k), "adam": torch.optim.Adam}
    reference, schedulers = kinds[optimizer]([theirs], 0.1, weight_decay=5e-4), torch.optim.lr_scheduler
    each_epoch = (
        schedulers.MultiStepLR(reference, [1, 3], 0.5)
        if schedule == "step"
        else schedulers.ExponentialLR(reference, 0.5)
    )
    for step in plan.steps:
        theirs.grad = torch.cos(theirs.detach() + step)
        reference.step()
        updates, state = plan.optimizer.update(np.cos(ours + step), state, ours)
        ours = optax.apply_updates(ours, updates)
        if step % 3 == 2:
            each_epoch.step()
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_a_scaled_rate_warms_up_linearly():
    settings = "learning_rate_scale=8", "warmup_epochs=2", "stages.0.schedule=step", "stages.0.epochs=5"
    description = tiny(*settings, clips=2 * tiny().config.batch_size)
    plan = plan_stages(description, description.abstract_weights())[0]
    assert [float(plan.schedule(step)) for step in range(6)] == pytest.approx(
        [0.02, 0.04, 0.06, 0.08, 0.08, 0.08]
    )
