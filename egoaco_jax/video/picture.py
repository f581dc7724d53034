"""Draws a decoded frame as a player would: its own colours, square pixels, the right way up."""

import functools
import threading
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, Interpolation, VideoReformatter

from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.probe import VideoInfo

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# The red and blue shares of luma, by ITU-T H.273 matrix code. Untagged video (2) is BT.601, as in ffmpeg.
_LUMA_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))
# Without these, libswscale's RGB comes out two levels too dark.
_EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class _ToneMapper(threading.local):
    """Its table takes over a second to build, so each thread keeps one."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_TONE_MAPPER = _ToneMapper()


class Painter:
    """For one thread at a time."""

    def __init__(self, info: VideoInfo, settings: FrameSettings) -> None:
        self._info, self._settings = info, settings
        self._scaler = VideoReformatter()

    def draw(self, frame: av.VideoFrame, time: float) -> np.ndarray:
        """Upright RGB, uint8 [H, W, 3], in the frame's own proportions."""
        shape = self._info.shape_at(time)._replace(height=frame.height, width=frame.width)
        height, width = self._info.stored_size(shape, self._settings)
        size = (height, width) if self._info.transposed else (width, height)
        image: np.ndarray
        if frame.color_trc in _HDR_TRANSFERS:
            image = _TONE_MAPPER.reformatter.reformat(
                self._scale(frame, size, "rgb48le", _EXACT),
                format="rgb24",
                dst_color_trc=ColorTrc.BT709,
                dst_color_primaries=ColorPrimaries.BT709,
                threads=1,
            ).to_ndarray()
        elif frame.format.name.startswith("yuv") and frame.colorspace in _LUMA_SHARES:
            # Nearly all video. Scaling the planes and then converting the few pixels left is twice as fast.
            planes = [_plane_array(plane) for plane in self._scale(frame, size, "yuv444p").planes]
            matrix = _yuv_to_rgb(*_LUMA_SHARES[frame.colorspace], frame.color_range == ColorRange.JPEG)
            image = cv2.transform(cv2.merge(planes), matrix)
        else:
            image = self._scale(frame, size, "rgb24", _EXACT).to_ndarray()
        if self._info.transposed:
            image = cv2.transpose(image)
        for axis in self._info.flipped_axes:
            image = cv2.flip(image, axis)
        return np.ascontiguousarray(image)

    def _scale(
        self, frame: av.VideoFrame, size: tuple[int, int], pixels: str, flags: int = 0
    ) -> av.VideoFrame:
        return self._scaler.reformat(
            frame,
            *size,
            pixels,
            interpolation=Interpolation.AREA | flags,
            src_color_range=frame.color_range,
            dst_color_range=frame.color_range if pixels == "yuv444p" else ColorRange.JPEG,
            threads=1,
        )


def _plane_array(plane: Any) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width]


@functools.cache
def _yuv_to_rgb(red: float, blue: float, is_full_range: bool) -> np.ndarray:
    """The affine map [3, 4] from Y, Cb, Cr."""
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = np.stack([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    levels, black = ((255, 255, 255), 0) if is_full_range else ((219, 224, 224), 16)
    to_rgb = np.linalg.inv(to_yuv) * 255 / levels
    return np.column_stack([to_rgb, -to_rgb @ (black, 128, 128)])
