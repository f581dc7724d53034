"""One video's pictures, from a video file or official frames, as the JPEGs that go into shards."""

from __future__ import annotations

import bisect
import collections
import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import simplejpeg

from egoaco_jax.video.container import VideoError
from egoaco_jax.video.decoder import Decoder
from egoaco_jax.video.flow import compute_flow
from egoaco_jax.video.identity import identity
from egoaco_jax.video.probe import probe
from egoaco_jax.video.timing import Timing

from .jpeg_folder import JpegFolder
from .segments import Media, Segment

_OVERRUN_SECONDS = 2  # Official segments may end a few frames past their video.

# A picture as the JPEG to store and as RGB [H, W, 3]. Either is None where making it would be wasted.
_Picture = tuple[bytes | None, np.ndarray | None]


class Footage:
    """Making one inspects the files, and raises `VideoError` if they cannot be used."""

    def __init__(self, media: Media) -> None:
        self.media, self.settings = media, media.settings
        self._info = None if media.is_frames else probe(media.path)
        if self._info:
            self.timing = self._info.timing(self.settings.fps)
            self.size = self._info.clip_size(self.timing.ticks, self.settings)
        else:
            assert self.settings.fps, "official frames come at a known rate"
            folder = JpegFolder(media.path)
            self.timing = Timing(self.settings.fps, range(folder.last_number()))
            last = self.timing.ticks[-1]
            height, width = _decode(next(folder.read([last])), "RGB", folder.describe(last)).shape[:2]
            is_ready = min(height, width) == self.settings.short_side
            self.size = (height, width) if is_ready else self.settings.scaled_size(height, width)
        self.last_field = self.timing.last_field(self.settings)
        if media.official_flow:
            self.last_field = min(folder.last_number() for folder in self._flow_folders()) - 1
        # The same for every copy of this footage, whatever its name, folder or container.
        self.identity = identity(self._info) if self._info else _digest(media.path.stem)
        # Joins a shard's key, so that frames stored without regard to a jump or a turn are not reused.
        self.reading = "irregular" if self._info and self._info.is_irregular else ""
        self.is_cut_off = bool(self._info and self._info.promised_end)

    def size_of(self, span: range) -> tuple[int, int]:
        """The height and width of a clip of these ticks."""
        return self._info.clip_size(span, self.settings) if self._info else self.size

    def cut_at_turns(self, span: range) -> list[range]:
        """Parts whose pictures each have one size."""
        if not (info := self._info) or len(info.shapes) == 1:
            return [span]

        def since(tick: int) -> float:
            return info.shape_at(info.moment(tick, self.timing.fps)).since

        starts = [span.start]
        while (later := bisect.bisect_right(span, since(starts[-1]), key=since)) < len(span):
            starts.append(span[later])
        alike = itertools.groupby(starts, key=lambda tick: self.size_of(range(tick, tick + 1)))
        return list(
            itertools.starmap(range, itertools.pairwise([*(next(own) for _, own in alike), span.stop]))
        )

    def _flow_folders(self) -> list[JpegFolder]:
        """Made when needed, because each keeps its tar's table of contents in memory."""
        path = self.media.official_flow
        return [JpegFolder(path, part) for part in "uv"] if path else []

    def span(self, segment: Segment) -> range:
        """A segment's ticks. Raises ValueError if the row is at fault, and `VideoError` if the video is."""
        if segment.frame_numbers is None:
            if not self._info:
                return self.timing.ticks
            self._info.require_until(segment.stop)
            if segment.start is not None and segment.start >= self._info.end:
                end = f"the end of {segment.video}, {self._info.end:g} s"
                raise ValueError(f"the start, {segment.start:g} s, is past {end}")
            return self.timing.span(segment.start, segment.stop)
        first, last = segment.frame_numbers
        lengths = {self.media.path: self.timing.ticks.stop}
        if self.media.official_flow:
            lengths[self.media.official_flow] = (self.last_field + 1) * self.settings.flow_stride
        for path, length in lengths.items():
            if last > length + _OVERRUN_SECONDS * self.timing.fps or first > length + self.timing.fps / 4:
                raise VideoError(
                    f"{path} lasts {length / self.timing.fps:.1f} s, but segment {segment.id} runs to "
                    f"{last / self.timing.fps:.1f} s: it is an incomplete download"
                )
        return self.timing.clamp(first - 1, last)

    def times(self, segment: Segment) -> tuple[float, float]:
        if self._info and segment.frame_numbers is None:
            return self._info.clamp_times(segment.start, segment.stop)
        return segment.start or 0.0, segment.stop or self.timing.ticks.stop / self.timing.fps

    def encode(self, ticks: Sequence[int], fields: Sequence[int]) -> dict[str, list[bytes]]:
        """The JPEGs of rising ticks and flow fields, by stream. The video is decoded once for both."""
        pairs = collections.deque(
            () if self.media.official_flow else (self.timing.field_ticks(f, self.settings) for f in fields)
        )
        stored, compared = set(ticks), {tick for pair in pairs for tick in pair}
        needed = sorted(stored | compared)
        jpegs: dict[str, list[bytes]] = {"rgb": [], "flow": list(self._official_flow(fields))}
        recent: dict[int, np.ndarray] = {}
        pictures = self._from_video if self._info else self._from_frames
        for tick, (jpeg, image) in zip(needed, pictures(needed, stored, compared), strict=True):
            if jpeg is not None:
                jpegs["rgb"].append(jpeg)
            if image is not None:
                recent = {t: kept for t, kept in recent.items() if t >= tick - self.settings.flow_gap}
                recent[tick] = image
            while pairs and pairs[0][1] == tick:
                earlier, later = pairs.popleft()
                jpegs["flow"] += map(
                    self.settings.to_jpeg, compute_flow(recent[earlier], recent[later], self.settings)
                )
        return jpegs

    def _from_video(self, ticks: list[int], stored: set[int], compared: set[int]) -> Iterator[_Picture]:
        assert self._info
        encoded, jpeg = None, None
        with contextlib.closing(Decoder(self._info, self.settings)) as decoder:
            for tick in ticks:
                image = decoder.image(tick)
                if tick in stored and image is not encoded:
                    encoded, jpeg = image, self.settings.to_jpeg(image)
                yield jpeg if tick in stored else None, image if tick in compared else None

    def _from_frames(self, ticks: list[int], stored: set[int], compared: set[int]) -> Iterator[_Picture]:
        for tick, jpeg in zip(ticks, self._fitted(JpegFolder(self.media.path), ticks, "RGB"), strict=True):
            yield jpeg if tick in stored else None, simplejpeg.decode_jpeg(jpeg) if tick in compared else None

    def _official_flow(self, fields: Sequence[int]) -> Iterator[bytes]:
        for pair in zip(
            *(self._fitted(folder, fields, "GRAY") for folder in self._flow_folders()), strict=True
        ):
            yield from pair

    def _fitted(self, folder: JpegFolder, ticks: Sequence[int], colours: str) -> Iterator[bytes]:
        """Official JPEGs as they are, unless another size was asked for. Decoding each proves it whole."""
        for tick, jpeg in zip(ticks, folder.read(ticks), strict=True):
            image = _decode(jpeg, colours, folder.describe(tick))
            if image.shape[:2] != self.size:
                jpeg = self.settings.to_jpeg(cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA))
            yield jpeg


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _decode(jpeg: bytes, colours: str, name: str) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(jpeg, colours)
    except ValueError as error:
        raise VideoError(f"{name} is damaged ({error})") from None
