"""Numerical building blocks that backbones and models share."""

from egoaco_jax.ops.convolution import conv, conv_by_patches

__all__ = ["conv", "conv_by_patches"]
