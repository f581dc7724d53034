"""The same PyTorch model on the same parameters, made as fast as PyTorch allows without custom kernels.

Channels-last throughout; uint8 input, normalised on the device; batch norm folded into the kernels; one
conv5_x pass while the three copies are frozen and equal; fused gates, with the input's convolution outside
the loop. `compiled` applies `torch.compile` to each residual block and recurrent step, which fuses what
compiling the whole model would, in a fraction of the time. `dtype=torch.bfloat16` turns on autocast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.torch_loaders import MEAN, STD
from benchmarks.torch_released import BRANCH_LAYERS, LSTA, EgoACO, Head, Logits, activation_map, softmax_from


class _Conv(NamedTuple):
    weight: Tensor
    bias: Tensor
    stride: Any
    padding: Any


def _fold(conv: nn.Conv2d, norm: Any) -> _Conv:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    weight = conv.weight * scale[:, None, None, None]
    return _Conv(weight, norm.bias - norm.running_mean * scale, conv.stride, conv.padding)


def _fold_block(block: Any) -> tuple[list[_Conv], _Conv | None]:
    numbers = "123" if hasattr(block, "conv3") else "12"
    path = [_fold(getattr(block, f"conv{n}"), getattr(block, f"bn{n}")) for n in numbers]
    return path, _fold(*block.downsample) if block.downsample else None


def _stem(frames: Tensor, mean: Tensor, std: Tensor, conv: _Conv) -> Tensor:
    """Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work."""
    x = F.conv2d((frames.permute(0, 3, 1, 2) - mean).div_(std), conv.weight, None, conv.stride, conv.padding)
    return F.max_pool2d(x, 3, 2, 1).add_(conv.bias[:, None, None]).relu_()


def _frozen_block(x: Tensor, path: list[_Conv], shortcut: _Conv | None) -> Tensor:
    y = x
    for conv in path[:-1]:
        y = F.conv2d(y, *conv).relu_()
    return F.conv2d(y, *path[-1]).add_(F.conv2d(x, *shortcut) if shortcut else x).relu_()


def _trained_block(x: Tensor, block: nn.Module) -> Tensor:
    return _frozen_block(x, *_fold_block(block))


def _residual_step(from_map: Tensor, residual: Tensor, cell: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    i, f, a, o = (from_map + F.conv2d(residual, kernel, padding=1)).chunk(4, 1)
    cell = f.sigmoid() * cell + i.sigmoid() * a.tanh()
    return o.sigmoid() * cell.tanh(), cell


def _update(gates: Tensor, cell: Tensor) -> Tensor:
    i, f, candidate = gates.float().chunk(3, 1)
    return f.sigmoid() * cell + i.sigmoid() * candidate.tanh()


def _memory_step(
    from_input: Tensor,
    coupling: Tensor,
    cell: Tensor,
    output_from_hidden: Tensor,
    dictionary: Tensor,
    kernels: tuple[Tensor, Tensor],
) -> tuple[Tensor, Tensor]:
    """Finishes the previous step's output gate and updates the memory, so no unused gate is computed."""
    hidden_kernel, attended_kernel = kernels
    entry = (F.linear(cell.mean((2, 3)), dictionary) + coupling).argmax(-1)
    output = output_from_hidden + F.conv2d(
        dictionary[entry, :, None, None] * cell, attended_kernel, padding=1
    )
    from_hidden = F.conv2d(output.sigmoid() * cell.tanh(), hidden_kernel, padding=1)
    gates, output_from_hidden = from_hidden.split([3 * cell.shape[1], cell.shape[1]], 1)
    return _update(from_input + gates, cell), output_from_hidden


def _joined(lsta: LSTA, parameter: str, *convs: str) -> Tensor:
    return torch.cat([lsta.get_parameter(f"conv_{conv}.{parameter}") for conv in convs])


def _pool(x: Tensor, dictionary: nn.Linear, bias: Tensor) -> Tensor:
    attention = softmax_from(activation_map(x, dictionary, bias).float(), 1)
    return torch.einsum("nthw,ntkhw->nk", attention, x) / attention[0].numel()


def _maybe_compile(function: Callable[..., Any], compiled: bool) -> Callable[..., Any]:
    if not compiled:
        return function
    torch._dynamo.config.cache_size_limit = 64  # one function serves blocks of every shape
    return torch.compile(function, dynamic=False, fullgraph=True)


class TunedHead(nn.Module):
    def __init__(self, head: Head, compiled: bool = False) -> None:
        super().__init__()
        self.head = head
        self._residual_step = _maybe_compile(_residual_step, compiled)
        self._memory_step = _maybe_compile(_memory_step, compiled)

    def _attend(self, x: Tensor) -> Tensor:
        """LSTA's input for all steps, [B * T, K, H, W]. The attention never reads the memory."""
        lsta = self.head.lsta
        frames = x.flatten(0, 1)
        maps = activation_map(frames[:, None], lsta.attention_weights, lsta.attention_bias).float()
        with torch.autocast(x.device.type, enabled=False):
            recurrent = [f"{gate}_s" for gate in "ifao"]
            map_kernel = _joined(lsta, "weight", *(f"{gate}_cam" for gate in "ifao"))
            from_maps = F.conv2d(maps, map_kernel, _joined(lsta, "bias", *recurrent), padding=1)
            kernel = _joined(lsta, "weight", *recurrent)
            residual, cell = maps.new_zeros(2, len(x), *maps.shape[1:])
            residuals = []
            for from_map in from_maps.unflatten(0, x.shape[:2]).unbind(1):
                residual, cell = self._residual_step(from_map, residual, cell, kernel)
                residuals.append(residual)
        return frames * softmax_from(maps + torch.stack(residuals, 1).flatten(0, 1), 2).to(frames.dtype)

    def _remember(self, x: Tensor) -> Tensor:
        lsta = self.head.lsta
        y = self._attend(x)
        inputs = "i_x", "f_x", "c_x"
        gates = F.conv2d(y, _joined(lsta, "weight", *inputs), _joined(lsta, "bias", *inputs), padding=1)
        first, *later = gates.unflatten(0, x.shape[:2]).unbind(1)
        with torch.no_grad():
            couplings = lsta.coupling_fc(y.mean((2, 3))).unflatten(0, x.shape[:2]).unbind(1)
        kernels = (
            _joined(lsta, "weight", "i_c", "f_c", "c_c", "o_x").to(gates.dtype),
            _joined(lsta, "weight", "o_c").to(gates.dtype),
        )
        output_bias = _joined(lsta, "bias", "o_x")[:, None, None]
        cell = _update(first, torch.zeros((), device=x.device))
        from_hidden = torch.zeros_like(cell, dtype=gates.dtype)
        dictionary = lsta.output_pooling_clasifier.weight
        for from_input, coupling in zip(later, couplings, strict=False):
            cell, from_hidden = self._memory_step(
                from_input, coupling, cell, from_hidden + output_bias, dictionary, kernels
            )
        return cell

    def forward(self, objects: Tensor, context: Tensor, action: Tensor) -> Logits:
        head = self.head
        frames = context.flatten(0, 1)[:, None]
        per_frame = _pool(frames, head.attention_weights_context, head.attention_weights_context_bias)
        return head.classify(
            _pool(objects, head.attention_weights_noun, head.attention_weights_noun_bias),
            per_frame.unflatten(0, context.shape[:2]).mean(1),
            self._remember(action).mean((2, 3)),
        )


class TunedEgoACO(nn.Module):
    """Wraps a model already on its device. Call `freeze` first, and again if frozen weights change."""

    def __init__(self, model: EgoACO, dtype: torch.dtype = torch.float32, compiled: bool = False) -> None:
        super().__init__()
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        self.model, self.dtype = model, dtype
        self.head = TunedHead(model.consensus, compiled)
        self._stem = _maybe_compile(_stem, compiled)
        self._frozen_block = _maybe_compile(_frozen_block, compiled)
        self._trained_block = _maybe_compile(_trained_block, compiled)
        device = next(model.parameters()).device
        self._mean, self._std = (255 * torch.tensor(x, device=device)[:, None, None] for x in (MEAN, STD))

    def _cast(self, conv: _Conv) -> _Conv:
        return conv._replace(weight=conv.weight.to(self.dtype), bias=conv.bias.to(self.dtype))

    @torch.no_grad()
    def freeze(self, stage: int) -> None:
        """As `EgoACO.freeze`, and folds the frozen layers once."""
        self.model.freeze(stage)
        net = self.model.base_model
        self._stem_conv = self._cast(_fold(net.conv1, net.bn1))
        self._folded = {
            name: [
                ([self._cast(conv) for conv in path], shortcut and self._cast(shortcut))
                for path, shortcut in map(_fold_block, layer)
            ]
            for name, layer in net.named_children()
            if name.startswith("layer") and not next(layer.parameters()).requires_grad
        }
        first, *others = (net.get_submodule(name).state_dict() for name in BRANCH_LAYERS)
        self._one_pass = "layer4" in self._folded and all(
            torch.equal(first[key], other[key]) for other in others for key in first
        )

    def _layer(self, name: str, x: Tensor) -> Tensor:
        if name in self._folded:
            with torch.no_grad():  # so that training and inference share what was compiled
                for path, shortcut in self._folded[name]:
                    x = self._frozen_block(x, path, shortcut)
        else:
            for block in self.model.base_model.get_submodule(name):
                x = self._trained_block(x, block)
        return x

    def forward(self, clips: Tensor) -> Logits:
        """`clips` is RGB, uint8 [B, T, H, W, 3]."""
        with torch.autocast(clips.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            with torch.no_grad():
                x = self._stem(clips.flatten(0, 1), self._mean, self._std, self._stem_conv)
            for name in ("layer1", "layer2", "layer3"):
                x = self._layer(name, x)
            if self._one_pass:
                branches = [self._layer("layer4", x)] * 3
            else:
                branches = [self._layer(name, x) for name in BRANCH_LAYERS]
            logits = self.head(*(branch.unflatten(0, clips.shape[:2]) for branch in branches))
        return Logits(*(scores.float() for scores in logits))
