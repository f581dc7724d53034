"""Where each backbone's weights are published, and what their keys are called."""

import re
from collections.abc import Callable
from typing import NamedTuple

_IG65M = "https://github.com/moabitcoin/ig65m-pytorch/releases/download/v1.0.0"

# Checkpoints of whole models wrap the backbone and rename its classifier.
_RENAMINGS = (
    (r"^((module|_orig_mod|model|net|backbone|base_model)\.)+", ""),
    (r"^(new_fc|last_linear|classifier|head|head\.fc|cls_head\.fc_cls)\.(?=weight$|bias$)", "fc."),
    # MMAction2 keeps each of ResNet's convolutions together with its batch norm.
    (r"\b(conv\d)\.conv\.", r"\1."),
    (r"\bconv(\d)\.bn\.", r"bn\1."),
    (r"\.downsample\.conv\.", ".downsample.0."),
    (r"\.downsample\.bn\.", ".downsample.1."),
)


def plain_key(key: str) -> str:
    for pattern, replacement in _RENAMINGS:
        key = re.sub(pattern, replacement, key)
    return key


def _within(label: str, *names: str, separator: str = ".") -> tuple[str, ...]:
    return tuple(f"{label}{separator}{name}" if label else name for name in names)


def _resnet(label: str, unit: str) -> tuple[str, ...]:
    if unit == "downsample":
        return _within(label, "downsample.0", "downsample.1")
    return _within(label, unit, f"bn{unit[-1]}")


def _r2plus1d(label: str, unit: str) -> tuple[str, ...]:
    if unit == "downsample":
        return _resnet(label, unit)
    conv, _, temporal = unit.partition("_")
    if not label:
        return ("stem.3", "stem.4") if temporal else ("stem.0", "stem.1")
    return _within(f"{label}.{conv}", *(("0.3", "1") if temporal else ("0.0", "0.1")))


def _inception_v3(label: str, unit: str) -> tuple[str, ...]:
    return _within(label, f"{unit}.conv", f"{unit}.bn")


def _bn_inception(label: str, unit: str) -> tuple[str, ...]:
    return _within(label, unit, f"{unit}_bn", separator="_")


class Published(NamedTuple):
    source: str = ""  # a Hugging Face model or a URL; empty where the user must bring a file
    # From a block's label and the name of a `ConvBN` in it to those of its convolution and batch norm.
    modules: Callable[[str, str], tuple[str, ...]] = _resnet


PUBLISHED = {
    "resnet18": Published("timm/resnet18.a1_in1k"),
    "resnet34": Published("timm/resnet34.tv_in1k"),
    "resnet50": Published("timm/resnet50.tv_in1k"),
    "resnet101": Published("timm/resnet101.tv_in1k"),
    "resnet50_kinetics": Published(),
    "resnet_tiny": Published(),
    "r2plus1d_34": Published(f"{_IG65M}/r2plus1d_34_clip8_ft_kinetics_from_ig65m-0aa0550b.pth", _r2plus1d),
    "inception_v3": Published("timm/inception_v3.tv_in1k", _inception_v3),
    "bn_inception": Published(
        "http://data.lip6.fr/cadene/pretrainedmodels/bn_inception-52deb4733.pth", _bn_inception
    ),
}
