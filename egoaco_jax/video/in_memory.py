"""A clip whose frames the caller has decoded already."""

from collections.abc import Iterator

import numpy as np

from egoaco_jax.errors import UserError
from egoaco_jax.video.flow import compute_flow, stack_flow
from egoaco_jax.video.frames import FrameSettings, Indices, checked_indices
from egoaco_jax.video.timing import Timing, fields_of, stacked_fields


class FrameArray:
    """A `FrameSource` for upright RGB frames of any size."""

    def __init__(self, frames: np.ndarray, settings: FrameSettings) -> None:
        if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or not frames.size:
            raise UserError(f"frames must be uint8 RGB [N, H, W, 3], not {frames.dtype} {list(frames.shape)}")
        self._frames, self._settings, self.num_frames = frames, settings, len(frames)
        self.size = frames.shape[1], frames.shape[2]

    def frames(self, indices: Indices | None = None) -> np.ndarray:
        return self._frames[checked_indices(indices, self.num_frames)]

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        return (np.ascontiguousarray(self._frames[i]) for i in checked_indices(indices, self.num_frames))

    def flow(self, indices: Indices, stack: int) -> np.ndarray:
        settings, timing = self._settings, Timing(1.0, range(self.num_frames))
        own = fields_of(timing.ticks, settings.flow_stride, timing.last_field(settings))

        def field(number: int) -> np.ndarray:
            earlier, later = self.iter_frames(timing.field_ticks(number, settings))
            return compute_flow(earlier, later, settings)

        fields = stacked_fields(checked_indices(indices, self.num_frames), stack, settings.flow_stride, own)
        return stack_flow(fields, self.size, field)
