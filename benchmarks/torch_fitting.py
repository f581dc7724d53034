"""Trains `laptop`'s heads in PyTorch, with its batches, losses, optimizers and numbers of updates."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.torch_heads import Pairs, Weights, guided, member
from benchmarks.torch_released import total_loss
from egoaco_jax.training.temporal_data import StepLabels

EPOCHS, CLIPS_A_BATCH = 30, 16
_WINDOWS, _WINDOW_STEPS = 8, 96


def _fresh(like: Weights) -> dict[str, Tensor]:
    def initial(name: str, x: Tensor) -> Tensor:
        bound = 0 if name.endswith("bias") or "classifier" in name else math.prod(x.shape[:-1]) ** -0.5
        return torch.empty_like(x).uniform_(-bound, bound).requires_grad_()

    return {name: initial(name, x) for name, x in like.items()}


def fit_clip_head(
    like: Weights, grid: Tensor, summary: Tensor, views: Tensor, classes: Sequence[int], pairs: Pairs
) -> Weights:
    """`views` [clips, offsets, T] are rows of the features. Each step of a view takes one of its offsets."""
    w = _fresh(like) | {"action_feature_mean": grid.mean((0, 1, 2)), "summary_feature_mean": summary.mean(0)}
    labels = torch.tensor([(*pairs[action], action) for action in classes], device=grid.device)
    trainable = [x for x in w.values() if x.requires_grad]
    batches = torch.cat([torch.randperm(len(views)) for _ in range(EPOCHS)]).split(CLIPS_A_BATCH)
    optimizer = torch.optim.Adam(trainable, 2e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for clips in batches:
        rows = views[clips].gather(1, torch.randint(views.shape[1], (len(clips), 1, views.shape[2])))[:, 0]
        optimizer.zero_grad()
        total_loss(guided(w, grid[rows], summary[rows], pairs, dropout=0.5), labels[clips]).backward()
        torch.nn.utils.clip_grad_norm_(trainable, 10.0)
        optimizer.step()
        schedule.step()
    return w


def fit_members(like: Sequence[Weights], x: Tensor, classes: np.ndarray, updates: int) -> list[Weights]:
    """On descriptors x [steps, D]. `classes` [steps, 2] are 1 + the verb, or 0, and the noun."""
    starts = np.append(np.flatnonzero(np.diff(classes, axis=0, prepend=-1).any(1)), len(classes))
    labels, rng = StepLabels(classes, starts, starts % len(classes) == 0), np.random.default_rng(0)
    counts, targets = np.bincount(classes[:, 0]), torch.tensor(classes, device=x.device)
    rarity = torch.tensor(0.3 * np.log(counts / counts.max())).to(x)

    def loss(w: Weights, learns_nouns: bool) -> Tensor:
        steps = torch.tensor(np.stack([labels.window(_WINDOW_STEPS, rng) for _ in range(_WINDOWS)]))
        real, (kinds, nouns) = (steps >= 0).to(x.device), targets[steps].unbind(-1)
        one, other = x[torch.tensor(labels.alike(_WINDOWS, rng)), None]
        mixed = x[steps].add_(0.5 * (one - other))
        mixed += (mixed * (0.7 * torch.rand_like(one[..., :1]) * real[..., None])).roll(1, 0)
        kind, noun = member(w, mixed, real, dropout=0.3)
        kind = (kind + rarity).log_softmax(-1)
        jumps = (kind[:, 1:] - kind[:, :-1].detach()).square().clamp(max=16).mean(-1)
        total = 0.15 * (jumps * (real[:, 1:] & real[:, :-1])).sum() + _cross_entropy(kind, kinds, real)
        if learns_nouns:
            total += 0.5 * _cross_entropy(noun, nouns, real & (kinds > 0))
        return total / real.sum()

    members: list[Weights] = [_fresh(each) for each in like]
    for number, w in enumerate(members):
        optimizer = torch.optim.AdamW(w.values(), 5e-3, weight_decay=0.3, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1, (step + 1) / 10) * (1 + math.cos(math.pi * step / updates)) / 2
        )
        for _ in range(updates):
            optimizer.zero_grad()
            loss(w, learns_nouns=number >= len(members) // 2).backward()
            optimizer.step()
            schedule.step()
    return members


def _cross_entropy(logits: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    counted = labels.masked_fill(~counts, -100).flatten()
    return F.cross_entropy(logits.flatten(0, 1), counted, reduction="sum", label_smoothing=0.1)
