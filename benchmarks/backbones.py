"""Compares the transformer backbones with the `transformers` library, on their published weights.

python -m benchmarks.backbones [NAME ...]
"""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import torch
import transformers
from flax import traverse_util

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.models.encoder import Encoder
from egoaco_jax.store.pretrained import Pretrained, load_pretrained

TOLERANCE = 1e-4  # of the largest feature
Size = tuple[int, int]
_SIZES = {
    "dinov2_small": ((224, 224), (252, 448)),
    "dinov2_base": ((224, 224), (126, 224)),
    "siglip_base": ((224, 224), (144, 256)),
    "vjepa2_large": ((256, 256), (144, 256)),
}


def errors(
    pretrained: Pretrained, net: Any, processor: Any, sizes: Sequence[Size], dtype: str = "float32"
) -> Iterator[float]:
    """At each size, the largest difference in the grid or the summary, as a share of its largest value.

    Ours are always float32, and `dtype` is the reference's.
    """
    backbone = BACKBONES[pretrained.backbone]
    encoder = Encoder(backbone, backbone.preprocessing, ("grid",))
    rng = np.random.default_rng(0)
    snippets = [rng.integers(256, size=(backbone.snippet, *size, 3), dtype=np.uint8) for size in sizes]
    variables = traverse_util.path_aware_map(
        lambda path, _: pretrained.weight(encoder.locate(*map(str, path[1:]))).astype(np.float32),
        jax.eval_shape(encoder.init, jax.random.key(0), snippets[0][None]),
    )
    for frames in snippets:
        with jax.default_matmul_precision("highest"):
            ours = encoder.by_branch(jax.device_get(jax.jit(encoder.apply)(variables, frames[None])))
        theirs = _features(net.to(getattr(torch, dtype)), processor, frames)
        assert ours.keys() == theirs.keys()
        yield float(
            np.max([np.abs(np.ravel(ours[name]) - x).max() / np.abs(x).max() for name, x in theirs.items()])
        )


@torch.no_grad()
def _features(net: Any, processor: Any, frames: np.ndarray) -> dict[str, np.ndarray]:
    (pixels,) = processor(list(frames), do_resize=False, do_center_crop=False, return_tensors="pt").values()
    if isinstance(net, transformers.VJEPA2Model):
        # It finds a token's place from the configured side, which is right for a grid as wide and no taller.
        assert frames.shape[1] <= frames.shape[2]
        layer: Any
        for layer in net.encoder.layer:
            layer.attention.grid_size = frames.shape[2] // net.config.patch_size
        features = {"grid": net.get_vision_features(pixels)}
    elif isinstance(net, transformers.Dinov2Model):
        output = net(pixels)
        features = {"grid": output.last_hidden_state[:, 1:], "summary": output.pooler_output}
    else:
        output = net(pixels, interpolate_pos_encoding=True)
        features = {"grid": output.last_hidden_state, "summary": output.pooler_output}
    return {name: x.numpy().ravel() for name, x in features.items()}


def main(names: Sequence[str]) -> int:
    failed = False
    for name in names:
        backbone = BACKBONES[name]
        assert backbone.published
        source = backbone.published.source
        model: Any = transformers.SiglipVisionModel if "siglip" in name else transformers.AutoModel
        processor = (
            transformers.AutoVideoProcessor if backbone.snippet > 1 else transformers.AutoImageProcessor
        )
        reference = model.from_pretrained(source).eval(), processor.from_pretrained(source)
        compare = functools.partial(errors, load_pretrained(name), *reference, _SIZES[name])
        # The reference's own rounding can near the tolerance, and in float64 it is out of the way.
        failed |= not (_report(name, "float32", compare()) or _report(name, "float64", compare("float64")))
    return int(failed)


def _report(name: str, dtype: str, measured: Iterator[float]) -> bool:
    found = dict(zip(_SIZES[name], measured, strict=True))
    for (height, width), error in found.items():
        print(f"{name:14} {height}×{width}  against {dtype}  {error:.1e}", flush=True)
    return all(error <= TOLERANCE for error in found.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(_SIZES)))
