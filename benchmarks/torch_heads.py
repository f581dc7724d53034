"""`laptop`'s two heads in PyTorch, as functions of weights that have egoaco-jax's names and layout."""

import dataclasses
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.torch_released import Logits

Weights = Mapping[str, Tensor]
Pairs = Sequence[Sequence[int]]  # each action's verb and noun
_GUIDANCE, _NOISE = 3.0, 0.01


def part(weights: Weights, prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): x for name, x in weights.items() if name.startswith(prefix)}


def _dense(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, w[f"{name}/kernel"].T, w[f"{name}/bias"])


def _conv(w: Weights, name: str, x: Tensor) -> Tensor:
    """Of x [N, H, W, K], which makes it channels-last."""
    kernel = w[f"{name}/kernel"].permute(3, 2, 0, 1)
    return F.conv2d(x.permute(0, 3, 1, 2), kernel, w.get(f"{name}/bias"), padding=1).permute(0, 2, 3, 1)


def _direction(x: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    return x * torch.rsqrt(torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 + noise**2 + 1e-12)


def _activation(w: Weights, name: str, x: Tensor) -> Tensor:
    """The map [B, T, H, W] of each frame's best entry."""
    entries, bias = w[f"{name}/entries"], w[f"{name}/bias"]
    entry = (x.mean((2, 3)) @ entries.T + bias.mean((1, 2))).argmax(-1)
    return (torch.einsum("bthwk,btk->bthw", x, entries[entry]) + bias[entry]) * x.shape[-1] ** -0.5


def _attention(logits: Tensor) -> Tensor:
    return logits.flatten(2).softmax(-1).view_as(logits)


def _pooled(w: Weights, name: str, x: Tensor, prior: Tensor) -> Tensor:
    return torch.einsum("bthw,bthwk->btk", _attention(_activation(w, name, x) + prior), x)


def _priors(grid: Tensor) -> tuple[Tensor, Tensor]:
    """From salience alone, and from salience and change."""
    cells = _direction(grid.flatten(2, 3))
    salience = 1 - torch.einsum("btik,btk->bti", cells, _direction(cells.mean(2)))
    unlike = 1 - cells[:, :-1] @ cells[:, 1:].mT
    to_next, to_last = unlike.amin(-1), unlike.amin(-2)
    own = (torch.hstack([to_next, to_last[:, -1:]]) + torch.hstack([to_next[:, :1], to_last])) / 2
    change = own + 0.25 * own.mean(1, keepdim=True)
    stands_out, changes = (_GUIDANCE * (x + _NOISE).log().view(grid.shape[:-1]) for x in (salience, change))
    return stands_out, stands_out + changes


def _standardised(w: Weights, name: str, x: Tensor) -> Tensor:
    return x.shape[-1] ** 0.5 * _direction(x - w[f"{name}_feature_mean"])


def _lsta(w: Weights, x: Tensor, prior: Tensor) -> Tensor:
    maps = _activation(w, "cap", x)
    residual = cell = torch.zeros_like(maps[:, 0])
    residuals = []
    for nu in maps.unbind(1):
        i, f, candidate, o = _conv(w, "residual/gates", torch.stack([nu, residual], -1)).unbind(-1)
        cell = f.sigmoid() * cell + i.sigmoid() * candidate.tanh()
        residuals.append(residual := o.sigmoid() * cell.tanh())
    y = maps[0, 0].numel() * _attention(maps + torch.stack(residuals, 1) + prior)[..., None] * x
    inputs, entries = _conv(w, "from_y", y.flatten(0, 1)).unflatten(0, y.shape[:2]), w["cell/memory_entries"]
    couplings = y.detach().mean((2, 3)) @ w["cell/choice_coupling"]
    hidden = cell = x.new_zeros(len(x), *x.shape[2:4], len(entries))
    for from_y, coupling in zip(inputs.unbind(1), couplings.unbind(1), strict=True):
        gates, o = _conv(w, "cell/from_h", hidden).split(3 * len(entries), -1)
        i, f, candidate = (from_y + gates).chunk(3, -1)
        cell = f.sigmoid() * cell + i.sigmoid() * candidate.tanh()
        chosen = entries.T[(cell.mean((1, 2)) @ entries + coupling).argmax(-1), None, None]
        hidden = (o + _conv(w, "cell/from_memory", chosen * cell)).sigmoid() * cell.tanh()
    return cell.mean((1, 2))


def guided(w: Weights, grid: Tensor, summary: Tensor, pairs: Pairs, dropout: float = 0.0) -> Logits:
    """The clip head, on features [B, T, H, W, K] and [B, T, K]."""
    x, (stands_out, prior) = _standardised(w, "action", grid), _priors(grid)
    sequences = _pooled(w, "object", x, prior), _standardised(w, "summary", summary)
    memory, steps = _lsta(part(w, "lsta/"), _dense(w, "narrow", x), prior), x.shape[1]
    ramp = (torch.arange(steps, device=x.device)[:, None] - (steps - 1) / 2) / steps
    looks = [_direction(each.mean(1)) for each in sequences]
    looks.append(0.5 * _direction(_pooled(w, "context", x, stands_out).sum(1)))
    motion = [0.7 * _direction((ramp * s).mean(1), s.mean(1).norm(2, -1, True) / 100) for s in sequences]
    joined = torch.cat([*looks, *motion, memory * memory.shape[-1] ** -0.5], -1)
    joined = F.dropout(x.shape[-1] ** 0.5 * joined, dropout)
    verb, action = _dense(w, "classifier/verb", joined), _dense(w, "classifier/action", joined)
    noun = _dense(w, "classifier/noun", joined[:, : len(looks) * x.shape[-1]])
    verb_of, noun_of = torch.tensor(pairs).T
    return Logits(verb, noun, action + verb[:, verb_of] + noun[:, noun_of])


def descriptors(w: Weights, grid: Tensor, summary: Tensor) -> Tensor:
    """Of a video's steps [T, H, W, K] and [T, K]. Each one's prior comes from it and its two neighbours."""
    places = (torch.arange(len(grid))[:, None] + torch.arange(-1, 2)).clip(0, len(grid) - 1)
    prior = torch.cat([_priors(grid[some])[1][:, 1] for some in places.split(16)])
    objects = _pooled(w, "object", _standardised(w, "action", grid)[None], prior[None])[0]
    return torch.cat([_direction(objects), _direction(_standardised(w, "summary", summary))], -1)


def member(w: Weights, x: Tensor, is_real: Tensor, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
    """One network of the temporal head: from x [B, T, D] to the logits of verbs and of nouns."""
    real, steps = is_real[..., None], x.shape[1]
    y = _dense(w, "narrow", F.dropout1d(x.mT, dropout).mT if dropout else x) * real
    for layer in range(len(part(w, "taps")) // 2):
        padded = F.pad(y, (0, 0, 2**layer, 2**layer))
        taps = torch.cat([padded[:, :steps], y, padded[:, -steps:]], -1)
        y = (y + F.dropout(_dense(w, f"mix{layer}", _dense(w, f"taps{layer}", taps).relu()), dropout)) * real
    return _dense(w, "kind", y), _dense(w, "noun", y)


@dataclasses.dataclass(frozen=True)
class Heads:
    clip: Weights
    members: Sequence[Weights]
    mean: Tensor  # of the descriptors
    scale: Tensor

    @classmethod
    def of(cls, weights: Weights) -> "Heads":
        plain = {name.partition("/")[2]: x for name, x in weights.items()}
        stacked = part(plain, "temporal/members/")
        members = [dict(zip(stacked, each, strict=True)) for each in zip(*stacked.values(), strict=True)]
        return cls(part(plain, "head/"), members, plain["temporal/mean"], plain["temporal/scale"])

    def step_scores(self, descriptors: Tensor, pairs: Pairs) -> Tensor:
        """The decoder's scores [T, 1 + actions]. Half of the members name the verbs, and half the nouns."""
        x, half = ((descriptors - self.mean) * self.scale)[None], len(self.members) // 2
        kinds, nouns = zip(*(member(w, x, torch.ones_like(x[..., 0])) for w in self.members), strict=True)
        kind, noun = (torch.cat(each).mean(0).log_softmax(-1) for each in (kinds[:half], nouns[half:]))
        verb_of, noun_of = torch.tensor(pairs, device=x.device).T
        by_pair = noun[:, noun_of]
        best = by_pair[:, None].masked_fill(verb_of[:, None] != verb_of, -torch.inf).amax(-1)
        return torch.cat([kind[:, :1], kind[:, 1 + verb_of] + 0.3 * (by_pair - best)], -1)
