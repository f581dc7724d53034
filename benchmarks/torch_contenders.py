"""EgoACO's two PyTorch forms, with their loaders and optimizers, as a script would join them."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks.torch_loaders import PilClips, Uint8Clips, normalised
from benchmarks.torch_released import BRANCH_LAYERS, EgoACO, Logits, total_loss
from benchmarks.torch_tuned import TunedEgoACO
from benchmarks.turns import Turns, timed
from benchmarks.workload import CORES, FIRST_BATCH, LEARNING_RATE, ONNX_FILE, STATE_DICT, Workload, clips_in

_ENDLESS = 100_000  # clips


def device_of(workload: Workload) -> str:
    return "cuda" if workload.gpu else "cpu"


def tuned_dtype(workload: Workload) -> torch.dtype:
    """Also makes the process-wide settings that PyTorch's tuning guide advises."""
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    if workload.gpu:
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_fast = torch.cpu._is_avx512_bf16_supported()  # also true of every processor with AMX
    return torch.bfloat16 if is_fast else torch.float32


def _build(workload: Workload) -> EgoACO:
    return EgoACO(workload.backbone, memory=workload.memory, grid=workload.size // 32)


@torch.no_grad()
def write_state_dict(turns: Turns) -> None:
    """Random, but scaled like trained ones: features stay near 1, and every descriptor sways the logits."""
    torch.manual_seed(0)
    workload = turns.workload
    model = _build(workload)
    for name, module in model.base_model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.0).mul_(0.5 if name.endswith("bn2") else 1.0)
            module.bias.normal_(0, 0.1)
    head, positions = model.consensus, (workload.size // 32) ** 2
    head.noun_classifier.weight *= workload.frames * positions
    _, context, objects = head.action_classifier.weight.split([workload.memory, 512, 512], 1)
    context *= positions
    objects *= workload.frames * positions
    for gate in "ifc":
        head.lsta.get_parameter(f"conv_{gate}_x.weight").mul_(positions)
    safetensors.torch.save_file(model.state_dict(), turns.folder / STATE_DICT)


def _load_model(turns: Turns) -> EgoACO:
    with torch.device("meta"):
        model = _build(turns.workload)
    state = safetensors.torch.load_file(turns.folder / STATE_DICT, device_of(turns.workload))
    model.load_state_dict({key: value.clone() for key, value in state.items()}, assign=True)
    model.consensus.dropout.p = 0  # so that a first step can be checked
    return model


class _FromFrames(torch.nn.Module):
    """The released model on uint8 frames [B, T, H, W, 3], as every other contender takes them."""

    def __init__(self, model: EgoACO) -> None:
        super().__init__()
        self.model = model

    def forward(self, frames: Tensor) -> Logits:
        return self.model(normalised(frames).contiguous())


def _tuned(model: EgoACO, workload: Workload) -> TunedEgoACO:
    return TunedEgoACO(model, tuned_dtype(workload), workload.torch_compile)


@contextlib.contextmanager
def _as_the_reference(is_reference: bool) -> Iterator[None]:
    """A GPU's convolutions are TF32 by default, which the released form is timed with but not checked."""
    torch.backends.cudnn.allow_tf32 = not is_reference
    yield
    torch.backends.cudnn.allow_tf32 = True


def _first_batch(turns: Turns) -> tuple[Tensor, Tensor]:
    stored = np.load(turns.folder / FIRST_BATCH)
    return torch.tensor(stored["frames"]), torch.tensor(stored["labels"]).long()


@torch.no_grad()
def write_onnx(turns: Turns) -> None:
    net, frames = _FromFrames(_load_model(turns).cpu()).eval(), _first_batch(turns)[0]
    torch.onnx.export(net, (frames,), turns.folder / ONNX_FILE, input_names=["rgb"], dynamo=False)


@torch.no_grad()
def inference(turns: Turns, is_tuned: bool) -> None:
    workload, model, frames = turns.workload, _load_model(turns).eval(), _first_batch(turns)[0]
    net: Any = _tuned(model, workload) if is_tuned else _FromFrames(model)
    (net if is_tuned else model).freeze(1)

    def logits() -> np.ndarray:
        return torch.cat(net(frames.to(device_of(workload))), -1).cpu().numpy()

    with _as_the_reference(not is_tuned):
        results, steps = {"logits": logits()}, workload.steps_a_round
    turns.repeat(results, lambda: [logits() for _ in range(steps)], steps * workload.batch)


def _loader(turns: Turns, is_tuned: bool, clips: int, **options: Any) -> DataLoader:
    workload, kind = turns.workload, Uint8Clips if is_tuned else PilClips
    dataset = kind(clips_in(turns.folder, clips), workload.frames, workload.size)
    return DataLoader(dataset, workload.batch, shuffle=True, **options)


def _on_device(loader: DataLoader, workload: Workload) -> Iterator[list[Tensor]]:
    """Pinned batches are copied on a stream of their own, so that the copy overlaps the step before."""
    if not loader.pin_memory:
        yield from ([x.to(device_of(workload)) for x in batch] for batch in loader)
        return
    copies, compute = torch.cuda.Stream(), torch.cuda.current_stream()
    for batch in loader:
        with torch.cuda.stream(copies):
            batch = [x.cuda(non_blocking=True) for x in batch]
        compute.wait_stream(copies)
        for x in batch:
            x.record_stream(compute)
        yield batch


def training(turns: Turns, is_tuned: bool, stage: int) -> None:
    workload, model = turns.workload, _load_model(turns)
    *others, action = (model.base_model.get_submodule(name) for name in BRANCH_LAYERS)
    for layer in others:
        layer.load_state_dict(action.state_dict())
    net: Any = _tuned(model, workload) if is_tuned else model
    net.train().freeze(stage)
    trainable = [parameter for parameter in net.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trainable, LEARNING_RATE, 0.9, weight_decay=5e-4, fused=is_tuned or None)

    def step(frames: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        (loss := total_loss(net(frames), labels)).backward()
        optimizer.step()
        return loss.detach()

    frames, labels = (x.to(device_of(workload)) for x in _first_batch(turns))
    with _as_the_reference(not is_tuned):
        loss = step(frames if is_tuned else normalised(frames).contiguous(), labels)
    squares = (each.grad.double().square().sum() for each in trainable if each.grad is not None)
    results = {"loss": loss.item(), "gradient norm": sum(map(float, squares)) ** 0.5}

    loader = _loader(turns, is_tuned, _ENDLESS, num_workers=CORES, pin_memory=is_tuned and workload.gpu)
    batches = _on_device(loader, workload)
    coming = [next(batches)]  # so that the workers have started before the clock does

    def take(steps: int) -> None:
        for _ in range(steps):
            step(*coming.pop())
            coming.append(next(batches))
        if workload.gpu:
            torch.cuda.synchronize()

    take(workload.steps_to_settle)
    turns.repeat(results, lambda: take(workload.steps_a_round), workload.steps_a_round * workload.batch)


def loading(turns: Turns, is_tuned: bool) -> None:
    torch.set_num_threads(1)  # as in a DataLoader's worker
    workload = turns.workload
    loader = _loader(turns, is_tuned, workload.input_clips)
    turns.ready({"shape": [next(iter(loader))[0].numel()]})
    while True:
        seconds = timed(lambda: sum(1 for _ in loader), time.process_time)
        turns.done({"": seconds / workload.input_clips})
