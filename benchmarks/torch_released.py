"""EgoACO in PyTorch, run the way its authors' release runs it.

Eager, in default precision, with the backbone batched over frames and a Python loop of separate gate
convolutions. It is written from the model's description, and its state dict has the authors' keys.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from benchmarks.workload import CLASSES

BRANCH_LAYERS = ("layer4_noun", "layer4_context", "layer4")  # object, context, action
TRAINED_LAYERS = {1: (), 2: BRANCH_LAYERS, 3: (*BRANCH_LAYERS, "layer3")}


class Logits(NamedTuple):
    verb: Tensor
    noun: Tensor
    action: Tensor


def total_loss(logits: Logits, labels: Tensor) -> Tensor:
    """The sum of three mean cross-entropies. `labels` is [B, 3]: verb, noun, action."""
    losses = [F.cross_entropy(scores, label) for scores, label in zip(logits, labels.T, strict=True)]
    return torch.stack(losses).sum()


def activation_map(x: Tensor, dictionary: nn.Linear, bias: Tensor) -> Tensor:
    """The map [N, T, H, W] of the one entry that scores highest on each x [T, K, H, W]."""
    entry = (dictionary(x.mean((1, 3, 4))) + bias.mean((1, 2))).argmax(-1)
    return torch.einsum("ntkhw,nk->nthw", x, dictionary.weight[entry]) + bias[entry, None]


def softmax_from(x: Tensor, first_axis: int) -> Tensor:
    return x.flatten(first_axis).softmax(-1).view_as(x)


def _gate(planes_in: int, planes_out: int, bias: bool) -> nn.Conv2d:
    conv = nn.Conv2d(planes_in, planes_out, 3, padding=1, bias=bias)
    nn.init.xavier_normal_(conv.weight)
    return conv


class LSTA(nn.Module):
    def __init__(self, channels: int, memory: int, entries: int, memory_entries: int, grid: int) -> None:
        super().__init__()
        self.memory = memory
        self.attention_weights = nn.Linear(channels, entries, bias=False)
        self.attention_bias = nn.Parameter(torch.zeros(entries, grid, grid))
        self.output_pooling_clasifier = nn.Linear(memory, memory_entries, bias=False)  # the authors' spelling
        self.coupling_fc = nn.Linear(channels, memory_entries, bias=False)
        for gate in "ifao":
            self.add_module(f"conv_{gate}_s", _gate(1, 1, bias=True))
            self.add_module(f"conv_{gate}_cam", _gate(1, 1, bias=False))
        for gate in "ifco":
            self.add_module(f"conv_{gate}_x", _gate(memory if gate == "o" else channels, memory, bias=True))
            self.add_module(f"conv_{gate}_c", _gate(memory, memory, bias=False))

    def _sum(self, gate: str, **inputs: Tensor) -> Tensor:
        first, second = (self.get_submodule(f"conv_{gate}_{name}")(x) for name, x in inputs.items())
        return first + second

    def forward(self, features: Tensor) -> Tensor:
        """The last memory [B, M, H, W] of features [B, T, K, H, W]."""
        clips, _, _, height, width = features.shape
        residual = residual_cell = features.new_zeros(clips, 1, height, width)
        cell = output = features.new_zeros(clips, self.memory, height, width)
        for x in features.unbind(1):
            cam = activation_map(x[:, None], self.attention_weights, self.attention_bias)
            i, f, a, o = (self._sum(gate, s=residual, cam=cam) for gate in "ifao")
            residual_cell = f.sigmoid() * residual_cell + i.sigmoid() * a.tanh()
            residual = o.sigmoid() * residual_cell.tanh()
            y = softmax_from(cam + residual, 2) * x

            hidden = output * cell.tanh()
            i, f, candidate = (self._sum(gate, x=y, c=hidden) for gate in "ifc")
            cell = f.sigmoid() * cell + i.sigmoid() * candidate.tanh()
            scores = self.output_pooling_clasifier(cell.mean((2, 3))) + self.coupling_fc(y.mean((2, 3)))
            attended = self.output_pooling_clasifier.weight[scores.argmax(-1), :, None, None] * cell
            output = self._sum("o", x=hidden, c=attended).sigmoid()
        return cell


class Head(nn.Module):
    """Everything above the three conv5_x copies."""

    def __init__(
        self,
        channels: int,
        classes: Sequence[int] = CLASSES,
        memory: int = 512,
        entries: int = 1000,
        memory_entries: int = 300,
        grid: int = 7,
    ) -> None:
        super().__init__()
        verbs, nouns, actions = classes
        self.attention_weights = nn.Linear(channels, entries, bias=False)  # unused, but in their checkpoints
        self.attention_weights_noun = nn.Linear(channels, entries, bias=False)
        self.attention_weights_context = nn.Linear(channels, entries, bias=False)
        self.attention_weights_noun_bias = nn.Parameter(torch.zeros(entries, grid, grid))
        self.attention_weights_context_bias = nn.Parameter(torch.zeros(entries, grid, grid))
        self.lsta = LSTA(channels, memory, entries, memory_entries, grid)
        self.dropout = nn.Dropout(0.5)
        self.verb_classifier = nn.Linear(memory, verbs)
        self.noun_classifier = nn.Linear(channels, nouns)
        self.action_classifier = nn.Linear(memory + 2 * channels, actions)
        self.action_verb_bias = nn.Linear(actions, verbs)
        self.action_noun_bias = nn.Linear(actions, nouns)

    def forward(self, objects: Tensor, context: Tensor, action: Tensor) -> Logits:
        """Each branch's features are [B, T, K, H, W]."""
        maps = activation_map(objects, self.attention_weights_noun, self.attention_weights_noun_bias)
        objects = (softmax_from(maps, 1)[:, :, None] * objects).mean((1, 3, 4))
        frames = context.flatten(0, 1)[:, None]
        maps = activation_map(frames, self.attention_weights_context, self.attention_weights_context_bias)
        context = (softmax_from(maps, 1)[:, :, None] * frames).view_as(context).mean((1, 3, 4))
        return self.classify(objects, context, self.lsta(action).mean((2, 3)))

    def classify(self, *descriptors: Tensor) -> Logits:
        objects, context, action = map(self.dropout, descriptors)
        actions = self.action_classifier(torch.cat([action, context, objects], -1))
        verbs = self.verb_classifier(action) + self.action_verb_bias(actions)
        return Logits(verbs, self.noun_classifier(objects) + self.action_noun_bias(actions), actions)


class EgoACO(nn.Module):
    """`head_sizes` are those of `Head`. The weights are random."""

    def __init__(
        self, backbone: str = "resnet34", classes: Sequence[int] = CLASSES, **head_sizes: int
    ) -> None:
        super().__init__()
        self.base_model = torchvision.models.get_model(backbone)
        self.consensus = Head(self.base_model.fc.in_features, classes, **head_sizes)
        del self.base_model.fc
        self.base_model.layer4_noun = copy.deepcopy(self.base_model.layer4)
        self.base_model.layer4_context = copy.deepcopy(self.base_model.layer4)
        self.train()

    def train(self, mode: bool = True) -> "EgoACO":
        super().train(mode)
        self.base_model.eval()  # batch-norm statistics stay frozen
        return self

    def freeze(self, stage: int) -> None:
        """Leaves trainable what stage 1, 2 or 3 of the recipe trains."""
        for name, layer in self.base_model.named_children():
            layer.requires_grad_(name in TRAINED_LAYERS[stage])

    def forward(self, clips: Tensor) -> Logits:
        """`clips` is ImageNet-normalised RGB, float32 [B, T, 3, H, W]."""
        net = self.base_model
        x = net.maxpool(net.relu(net.bn1(net.conv1(clips.flatten(0, 1)))))
        x = net.layer3(net.layer2(net.layer1(x)))
        branches = [net.get_submodule(name)(x).unflatten(0, clips.shape[:2]) for name in BRANCH_LAYERS]
        return self.consensus(*branches)
