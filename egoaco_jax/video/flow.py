"""Optical flow from frames, and its arrangement into stacks."""

from collections.abc import Callable

import cv2
import numpy as np

from egoaco_jax.video.frames import AT_REST, FrameSettings

_BOUND_SHORT_SIDE = 256


def compute_flow(earlier: np.ndarray, later: np.ndarray, settings: FrameSettings) -> np.ndarray:
    """Dense inverse search between two RGB images [H, W, 3], as uint8 [2, H, W]: u, then v."""
    if earlier.shape != later.shape:  # The picture turns, and nothing in it can be followed.
        return np.full((2, *earlier.shape[:2]), AT_REST, np.uint8)
    grey = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (earlier, later)]
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)  # The preset stops at a quarter of the size, which blurs hands away.
    pixels = search.calc(grey[0], grey[1], np.empty(0, np.float32))
    gain = 127.5 / settings.flow_bound * _BOUND_SHORT_SIDE / min(earlier.shape[:2])
    levels = np.clip(pixels * gain + 128, 0, 255).astype(np.uint8)  # Truncating rounds 127.5 + motion.
    return np.ascontiguousarray(levels.transpose(2, 0, 1))


def stack_flow(fields: np.ndarray, size: tuple[int, int], load: Callable[[int], np.ndarray]) -> np.ndarray:
    """Field numbers [n, stack] to uint8 [n, H, W, 2 * stack]. Each is loaded once, in rising order."""
    loaded = {field: load(field) for field in np.unique(fields).tolist()}
    stacks = np.empty((len(fields), *size, 2 * fields.shape[1]), np.uint8)
    for stack, row in zip(stacks, fields.tolist(), strict=True):
        cv2.merge([plane for field in row for plane in loaded[field]], stack)
    return stacks
