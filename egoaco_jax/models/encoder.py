"""Runs a backbone over the frames of a clip, with a copy of its last stages for each branch of the head."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from egoaco_jax.backbones import Backbone, Block, Preprocessing, Tokens
from egoaco_jax.ops.resampling import average_cells

Encoded = Array | Tokens  # with [B, T] in place of a block's N


class Place(NamedTuple):
    """Where a weight lies in an encoder."""

    stage: str
    branch: str | None  # None in the trunk
    block: Block | None  # None in a gate
    path: tuple[str, ...]  # within the block or gate


class Stage(nn.Module):
    """A backbone's stage over [B, T, ...]."""

    backbone: Backbone
    stage: str
    gate: Any
    remat: bool

    @nn.compact
    def __call__(self, x: Encoded) -> Encoded:
        clips, steps = _tokens(x).grid.shape[:2]
        for i, block in enumerate(self.backbone.stages[self.stage]):
            if self.gate and block.takes_gate:
                x = _on_grid(self._maybe_remat(self.gate)(name=f"hf{i}"), x)
            frames = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), x)
            frames = self._maybe_remat(block.module)(**block.options, name=f"block{i}")(frames)
            x = jax.tree.map(lambda leaf: leaf.reshape(clips, steps, *leaf.shape[1:]), frames)
        return x

    def _maybe_remat(self, module: Any) -> Any:
        return nn.remat(module) if self.remat else module


class Encoder(nn.Module):
    """From uint8 frames [B, T·snippet, H, W, C] to features [B, T, h, w, K], one array for each branch."""

    backbone: Backbone
    preprocessing: Preprocessing
    branches: tuple[str, ...]
    gate: Any = None  # a module over [B, T, H, W, C] that goes before the blocks
    remat: bool = False
    dtype: DTypeLike = jnp.float32
    # Set only while the branches' copies are frozen and equal: the first then serves all.
    shares_branches: bool = False
    pool: int = 1  # the last stage's grid is averaged over cells of this side

    @nn.compact
    def __call__(self, x: Any, start: int = 0, stop: int | None = None) -> Any:
        """Runs stages `start` to `stop`, so that the work below a stage can be done once and kept.

        Past the trunk, x is a plain tuple with an entry for each copy.
        """
        names = tuple(self.backbone.stages)
        for name in names[start:stop]:
            if name == names[0]:
                x = self._normalise(x)
            if name in self.backbone.trunk:
                x = self._stage(name, None)(x)
            else:
                branches = self.branches[:1] if self.shares_branches else self.branches
                inputs = x if type(x) is tuple else (x,) * len(branches)
                x = tuple(self._stage(name, b)(copy) for b, copy in zip(branches, inputs, strict=True))
            if name == names[-1]:
                x = jax.tree.map(lambda copy: _on_grid(self._reduce, copy), x, is_leaf=_is_tokens)
        return x

    @nn.nowrap
    def by_branch(self, encoded: Any) -> dict[str, Array]:
        """The last stage's output, as the head reads it: each branch's grid, and any "summary" [B, T, K]."""
        copies = [_tokens(copy) for copy in jax.tree.leaves(encoded, _is_tokens)]
        grids = {branch: copies[i % len(copies)].grid for i, branch in enumerate(self.branches)}
        name = "summary" if len(self.preprocessing.mean) == 3 else "flow_summary"  # a head may read both
        return grids if copies[0].summary is None else grids | {name: copies[0].summary}

    @nn.nowrap
    def module_names(self, stage: str) -> dict[str, str | None]:
        """What a stage is called in weights' paths, and the branch that each name belongs to."""
        branches = (None,) if stage in self.backbone.trunk else self.branches
        return {_module_name(stage, branch): branch for branch in branches}

    @nn.nowrap
    def locate(self, module: str, unit: str, *path: str) -> Place:
        """The place of the weight with this path below the encoder."""
        stage = next(stage for stage in self.backbone.stages if module in self.module_names(stage))
        index = unit.removeprefix("block")
        block = self.backbone.stages[stage][int(index)] if index != unit else None
        return Place(stage, self.module_names(stage)[module], block, path)

    @nn.nowrap
    def _stage(self, stage: str, branch: str | None) -> Stage:
        return Stage(self.backbone, stage, self.gate, self.remat, name=_module_name(stage, branch))

    def _normalise(self, frames: Array) -> Array:
        if self.preprocessing.bgr:
            frames = frames[..., ::-1]
        mean, std = jnp.array(self.preprocessing.mean), jnp.array(self.preprocessing.std)
        x = ((frames - mean) * (1 / std)).astype(self.dtype)
        snippet = self.backbone.snippet
        return x if snippet == 1 else x.reshape(len(x), -1, snippet, *x.shape[2:])

    def _reduce(self, grid: Array) -> Array:
        has_snippet_left = grid.ndim == 6
        return average_cells(grid.mean(2) if has_snippet_left else grid, self.pool)


def _is_tokens(x: Any) -> bool:
    return isinstance(x, Tokens)


def _tokens(x: Encoded) -> Tokens:
    return x if isinstance(x, Tokens) else Tokens(x)


def _on_grid(change: Callable[[Array], Array], x: Encoded) -> Encoded:
    return x._replace(grid=change(x.grid)) if isinstance(x, Tokens) else change(x)


def _module_name(stage: str, branch: str | None) -> str:
    return f"{stage}_{branch}" if branch else stage
