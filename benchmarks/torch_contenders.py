"""The two PyTorch forms with their loaders and optimizers, as a training script would join them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks import timing
from benchmarks.torch_loaders import PilClips, Uint8Clips, normalised
from benchmarks.torch_released import BRANCH_LAYERS, EgoACO, total_loss
from benchmarks.torch_tuned import TunedEgoACO
from benchmarks.workload import CORES, LEARNING_RATE, STAGES, WEIGHTS_FILE, Workload, clips_in

Batch = tuple[Tensor, Tensor]  # views [B, V, T, ...] and labels [B, 3]


class Result(NamedTuple):
    value: Tensor
    done: torch.cuda.Event | None


def _build(workload: Workload) -> EgoACO:
    return EgoACO(workload.backbone, memory=workload.memory, grid=workload.size // 32)


@torch.no_grad()
def write_weights(workload: Workload, folder: Path) -> None:
    """Random, but scaled like trained ones: features stay near 1, and every descriptor sways the logits."""
    torch.manual_seed(0)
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
    safetensors.torch.save_file(model.state_dict(), folder / WEIGHTS_FILE)


def load_model(workload: Workload, folder: Path) -> EgoACO:
    with torch.device("meta"):
        model = _build(workload)
    state = safetensors.torch.load_file(folder / WEIGHTS_FILE, "cuda" if workload.gpu else "cpu")
    model.load_state_dict({key: value.clone() for key, value in state.items()}, assign=True)
    return model


def _has_fast_bfloat16(gpu: bool) -> bool:
    if gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()  # also true of every processor with AMX


class Released:
    clips: type[PilClips | Uint8Clips] = PilClips
    fuses_optimizer: bool | None = None
    pins_memory = False

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder = workload, folder
        self.device = torch.device("cuda" if workload.gpu else "cpu")
        self.fast_dtype = torch.bfloat16 if _has_fast_bfloat16(workload.gpu) else torch.float32
        self.model = load_model(workload, folder)
        self.net: EgoACO | TunedEgoACO = self.model

    def start(self, job: str) -> tuple[Callable[[Batch], Result], Batch]:
        frames, labels = (torch.tensor(x, device=self.device) for x in self.workload.random_batch())
        inputs = self._as_loaded(frames)
        if job == "inference":
            self.net.eval().freeze(1)
            return self._infer, (inputs.unflatten(0, (-1, 2)), labels)

        *others, action = (self.model.base_model.get_submodule(name) for name in BRANCH_LAYERS)
        for layer in others:  # training starts from three equal copies
            layer.load_state_dict(action.state_dict())
        self.net.train().freeze(STAGES[job])
        trainable = [parameter for parameter in self.net.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(
            trainable, LEARNING_RATE, momentum=0.9, weight_decay=5e-4, fused=self.fuses_optimizer
        )

        def train(batch: Batch) -> Result:
            loss = total_loss(self.net(batch[0].flatten(0, 1)), batch[1])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return self._pending(loss.detach())

        return train, (inputs[:, None], labels)

    @torch.no_grad()
    def _infer(self, batch: Batch) -> Result:
        logits = torch.cat(self.net(batch[0].flatten(0, 1)), -1).unflatten(0, (-1, 2)).mean(1)
        return self._pending(logits.to("cpu", non_blocking=True))

    def _pending(self, value: Tensor) -> Result:
        return Result(value, torch.cuda.current_stream().record_event() if self.workload.gpu else None)

    def wait(self, result: Result) -> None:
        if result.done:
            result.done.synchronize()

    def action_logits(self, result: Result) -> np.ndarray:
        return result.value[:, -self.model.consensus.action_classifier.out_features :].numpy()

    def _as_loaded(self, frames: Tensor) -> Tensor:
        return normalised(frames).contiguous()

    def _to_device(self, batch: Batch) -> Batch:
        return batch[0].to(self.device), batch[1].to(self.device)

    def seconds_from_disk(self, job: str, step: Callable[[Batch], Result]) -> float:
        workload, training = self.workload, job != "inference"
        size = workload.batch if training else workload.batch // 2
        clips = clips_in(self.folder, size * timing.batches_needed(workload))
        loader = DataLoader(
            self.clips(clips, workload.frames, workload.size, training),
            size,
            shuffle=training,
            num_workers=CORES,
            pin_memory=self.pins_memory and workload.gpu,
        )
        return timing.seconds_on(map(self._to_device, loader), step, self.wait, workload)

    def peak_device_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()

    def matrix_product(self) -> Callable[[], Result]:
        side = self.workload.matrix_side
        matrix = torch.randn(side, side, dtype=self.fast_dtype, device=self.device)
        return lambda: self._pending(matrix @ matrix)


class Tuned(Released):
    clips = Uint8Clips
    fuses_optimizer = True
    pins_memory = True

    def __init__(self, workload: Workload, folder: Path) -> None:
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        super().__init__(workload, folder)
        self.net = TunedEgoACO(self.model, self.fast_dtype, workload.torch_compile)
        self._copies = torch.cuda.Stream() if workload.gpu else None

    def _as_loaded(self, frames: Tensor) -> Tensor:
        return frames

    def _to_device(self, batch: Batch) -> Batch:
        """On a stream of its own, so that the copy overlaps the step before."""
        if self._copies is None:
            return batch
        with torch.cuda.stream(self._copies):
            views, labels = (x.to(self.device, non_blocking=True) for x in batch)
        compute = torch.cuda.current_stream()
        compute.wait_stream(self._copies)
        views.record_stream(compute)
        labels.record_stream(compute)
        return views, labels


def input_rate(form: type[Released], workload: Workload, folder: Path) -> float:
    torch.set_num_threads(1)  # as in a DataLoader's worker
    clips = form.clips(
        clips_in(folder, workload.clips_per_core), workload.frames, workload.size, training=True
    )
    loader = DataLoader(clips, workload.batch, shuffle=True)
    return timing.frames_a_cpu_second(lambda: sum(1 for _ in loader), workload)
