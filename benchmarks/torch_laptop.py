"""`laptop` as a tuned PyTorch script, from a video file to a timeline or to a trained model.

A thread decodes with PyAV and scales only the wanted frames, straight to the network's size. The backbone is
`transformers`' DINOv2-S with SDPA, wholly in bfloat16 where that is fast, and it sees each frame once. Both
heads then train on features in memory. Sampling and Viterbi are NumPy, and are egoaco-jax's own.
"""

import itertools
import json
import math
import queue
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import av
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers
from av.video.reformatter import VideoReformatter
from torch import Tensor

from benchmarks import footage, torch_heads
from benchmarks.footage import FPS, STEP_SECONDS, Action
from benchmarks.torch_contenders import device_of, tuned_dtype
from benchmarks.torch_fitting import fit_clip_head, fit_members
from benchmarks.torch_heads import Heads
from benchmarks.torch_loaders import normalised
from benchmarks.turns import Turns
from benchmarks.workload import DINOV2, LABELLED_VIDEO, LAPTOP, NEW_VIDEO
from egoaco_jax.data.views import sample_indices
from egoaco_jax.timelines.decoder import best_path

_BATCH, _BATCHES_AHEAD = 8, 4
_FRAMES, _OFFSETS = 8, (0.5, 0.0)  # of a view, and where in its segment each may lie


def write_dinov2(turns: Turns) -> None:
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(config).save_pretrained(turns.folder / DINOV2)


def _decoded(video: Path, indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Batches of these frames, in rising order."""
    ready: queue.Queue[np.ndarray | None] = queue.Queue(_BATCHES_AHEAD)

    def decode() -> None:
        wanted, scaler = set(indices.tolist()), VideoReformatter()
        try:
            with av.open(video) as container:
                container.streams.video[0].thread_type = "AUTO"
                frames = (frame for i, frame in enumerate(container.decode(video=0)) if i in wanted)
                images = (scaler.reformat(frame, size, size, "rgb24").to_ndarray() for frame in frames)
                for first in range(0, len(indices), _BATCH):
                    ready.put(np.stack([next(images) for _ in indices[first : first + _BATCH]]))
        finally:
            ready.put(None)

    with ThreadPoolExecutor(1) as thread:
        decoding = thread.submit(decode)
        while (batch := ready.get()) is not None:
            yield batch
        decoding.result()


def _step_frames(seconds: float) -> np.ndarray:
    return (np.arange(STEP_SECONDS / 2, seconds, STEP_SECONDS) * FPS).astype(int)


class Script:
    def __init__(self, turns: Turns) -> None:
        self.size, self.device = turns.workload.laptop_size, device_of(turns.workload)
        self.dtype, folder = tuned_dtype(turns.workload), turns.folder / LAPTOP
        self.backbone: Any = transformers.Dinov2Model.from_pretrained(
            turns.folder / DINOV2, dtype=self.dtype, attn_implementation="sdpa"
        )
        self.backbone.to(self.device).eval()
        if turns.workload.torch_compile:
            self.backbone.compile()
        self.heads = Heads.of(safetensors.torch.load_file(folder / "model.safetensors", self.device))
        self.switch_cost = json.loads((folder / "config.json").read_text())["temporal"]["switch_cost"]
        self.pairs = list(itertools.product(range(len(footage.VERBS)), range(len(footage.NOUNS))))
        self.names = list(itertools.product(footage.VERBS, footage.NOUNS))

    @torch.no_grad()
    def encode(self, frames: np.ndarray) -> tuple[Tensor, Tensor]:
        pixels = normalised(torch.from_numpy(frames).to(self.device)).to(self.dtype)
        tokens = self.backbone(pixels).last_hidden_state.float()
        side = math.isqrt(tokens.shape[1] - 1)
        grid = F.avg_pool2d(tokens[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2), 2)
        return grid.permute(0, 2, 3, 1), tokens[:, 0].clone()

    def features(self, video: Path, indices: np.ndarray) -> list[Tensor]:
        batches = map(self.encode, _decoded(video, indices, self.size))
        return [torch.cat(each) for each in zip(*batches, strict=True)]

    @torch.no_grad()
    def timeline(self, video: Path, seconds: float) -> list[Action]:
        descriptors = torch_heads.descriptors(self.heads.clip, *self.features(video, _step_frames(seconds)))
        scores = self.heads.step_scores(descriptors, self.pairs)
        found, start = [], 0.0
        for label, steps in itertools.groupby(best_path(scores.cpu().numpy(), self.switch_cost)):
            stop = start + STEP_SECONDS * len(list(steps))
            found += [Action(start, stop, *self.names[label - 1])] if label else []
            start = stop
        return found

    def train(self, video: Path, actions: list[Action], updates: int) -> dict[str, float]:
        """Replaces the heads. Returns the seconds in all, and those after the backbone's work."""
        start, seconds = time.perf_counter(), len(actions) * footage.CLIP_PERIOD
        spans = [range(round(each.start * FPS), round(each.stop * FPS)) for each in actions]
        sampled = [[span.start + sample_indices(len(span), _FRAMES, at) for at in _OFFSETS] for span in spans]
        wanted = np.union1d(sampled, steps := _step_frames(seconds))
        grid, summary = self.features(video, wanted)
        encoded = time.perf_counter()

        classes = [self.names.index((each.verb, each.noun)) for each in actions]
        views = torch.tensor(wanted.searchsorted(sampled))
        clip = fit_clip_head(self.heads.clip, grid, summary, views, classes, self.pairs)
        with torch.no_grad():
            x = torch_heads.descriptors(clip, *(each[wanted.searchsorted(steps)] for each in (grid, summary)))
        spread, mean = torch.std_mean(x, 0)
        scale, labels = 1 / (0.9 * spread + 0.1 * spread.mean()), np.zeros((len(steps), 2), np.int64)
        for span, (verb, noun) in zip(spans, np.take(self.pairs, classes, 0), strict=True):
            labels[slice(*steps.searchsorted([span.start, span.stop]))] = 1 + verb, noun
        members = fit_members(self.heads.members, (x - mean) * scale, labels, updates)
        self.heads = Heads(clip, members, mean, scale)
        return {"from scratch": time.perf_counter() - start, "its heads alone": time.perf_counter() - encoded}


def timeline(turns: Turns) -> None:
    script, clips, frames = Script(turns), turns.workload.new_clips, footage.still_clips(turns)

    def find() -> list[Action]:
        return script.timeline(turns.folder / NEW_VIDEO, clips * footage.CLIP_PERIOD)

    grid, summary = (torch.stack(each) for each in zip(*map(script.encode, frames), strict=True))
    logits = torch.cat(torch_heads.guided(script.heads.clip, grid, summary, script.pairs), -1).cpu()
    results = {"timeline": footage.by_step(find(), clips), "logits": logits}
    turns.repeat(results, find, clips * footage.CLIP_PERIOD / 60)


def training(turns: Turns) -> None:
    """With nothing to compile, it warms up on a few clips."""
    script, workload, video = Script(turns), turns.workload, turns.folder / LABELLED_VIDEO
    torch.manual_seed(0)
    script.train(video, footage.actions(footage.SHORT_CLIPS), footage.SHORT_UPDATES)
    found = script.timeline(video, footage.SHORT_CLIPS * footage.CLIP_PERIOD)
    turns.ready({"first": footage.by_step(found, footage.SHORT_CLIPS)})
    while True:
        turns.done(script.train(video, footage.actions(workload.labelled_clips), workload.temporal_updates))
