"""A span of a video as upright pictures with numbers and times."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from time import perf_counter
from typing import Any, BinaryIO

import av

from faceparse.media.errors import MediaError, check_memory
from faceparse.media.planes import PictureMaker
from faceparse.media.source import Source
from faceparse.media.video.animation import is_animated_webp, webp_frames
from faceparse.media.video.clock import Clock
from faceparse.media.video.container import Seam, Video
from faceparse.media.video.decoder import (
    FIRST,
    FOLLOWING,
    SPLIT,
    Deblocking,
    Decoder,
    Slot,
    every_frame,
    span_packets,
    whole_frames,
)
from faceparse.media.video.drift import Drift, DriftError
from faceparse.media.video.survey import CHOSEN, CannotSkipError, Survey, can_skip
from faceparse.picture import Picture

Sample = tuple[Picture, int, float, av.VideoFrame | None]  # with its index and time, and as it is stored


@dataclass(frozen=True, slots=True)
class Span:
    """The pictures shown from one keyframe up to another. `Span()` is the whole file."""

    start: Seam | None = None
    stop: Seam | None = None
    size: tuple[int, int] | None = None  # the shown size of the file's first picture
    seconds: float = 0.0  # an estimate, for scheduling


@dataclass(slots=True)
class Frame:
    picture: Picture
    index: int  # from 0 within the span
    time_s: float  # on the span's clock
    decode_ms: float  # since the previous frame was handed over
    stored: av.VideoFrame | None = None  # as the decoder gave it


class VideoReader:
    """Iterate once. Spans laid end to end give the pictures of a sequential decode.

    With `sample_seconds`, only the span's first picture and about one in each such interval are yielded.
    """

    def __init__(
        self, file: BinaryIO, span: Span | None = None, sample_seconds: float = 0, deblocking: Deblocking = "all"
    ) -> None:
        self._file, self._span = file, span or Span()
        self._sample_seconds, self._deblocking = sample_seconds, deblocking
        self.width = self.height = 0
        self.count = 0  # pictures in the span, sampled or not
        self.start_s = 0.0  # the first picture's time
        self.end_s = 0.0  # when the last picture gives way: on this span's clock, the next span's `start_s`
        self.damage: str | None = None
        self.facts: dict[str, Any] = {}  # columns of the `files` table
        self._given, self._due_s = -1, float("-inf")  # the latest picture yielded, and when the next sample is due

    def __iter__(self) -> Iterator[Frame]:
        return takewhile(lambda frame: frame.index < self.count, self.reading_on())

    def reading_on(self) -> Iterator[Frame]:
        """Goes on past the span's end for as long as the caller likes. Those frames have indices from `count` up."""
        started = perf_counter()
        for picture, index, time_s, stored in self._all_samples():
            if not self.width:
                self.width, self.height, self.facts = picture.width, picture.height, picture.facts | self.facts
            yield Frame(picture, index, time_s, (perf_counter() - started) * 1e3, stored)
            started = perf_counter()
        if not self.count and self._span.start is self._span.stop is None:
            raise MediaError(self.damage or "no picture could be decoded")

    def _all_samples(self) -> Iterator[Sample]:
        if is_animated_webp(Source(self._file).read(32)):
            yield from self._animation()
            return
        skipping, drifting = self._sample_seconds > 0, self._deblocking == "auto"
        while True:
            try:
                yield from self._read(skipping, drifting)
                return
            except CannotSkipError:
                skipping = False
            except DriftError:
                drifting = False

    def _animation(self) -> Iterator[Sample]:
        for index, (picture, duration_s) in enumerate(webp_frames(self._file)):
            time_s, self.count, self.end_s = self.end_s, index + 1, self.end_s + duration_s
            if self._takes(index, time_s):
                yield picture, index, time_s, None

    def _takes(self, index: int, time_s: float, chosen: bool = False) -> bool:
        """Reading may start over, so a picture that has been yielded once is not taken again."""
        if index <= self._given or (self._sample_seconds and not chosen and time_s < self._due_s):
            return False
        self._given, self._due_s = index, time_s + self._sample_seconds - 1e-6
        return True

    def _read(self, skipping: bool, drifting: bool) -> Iterator[Sample]:
        video = Video(self._file)
        with video.container, video.source.reading():
            decoder = Decoder(video, self._deblocking, Drift.of(video, self._span.start) if drifting else None)
            packets = span_packets(video, self._span.start, self._span.stop)
            if skipping and can_skip(video):
                slots = Survey(video, decoder, self._sample_seconds).slots(packets)
            else:
                slots = every_frame(decoder, packets)
            yield from self._samples(video, whole_frames(video, slots))

    def _samples(self, video: Video, slots: Iterator[Slot]) -> Iterator[Sample]:
        clock, make_picture = Clock(video), PictureMaker(video, self._span.size)
        if self._span.start:
            slots = _from_first(video, slots)
        beyond = False
        for index, (timestamp, duration, frame, mark) in enumerate(slots):
            time_s = clock.time_s(timestamp, duration)
            if mark == FOLLOWING and not beyond:
                beyond, self.end_s, self.damage, self._due_s = True, time_s, video.damage, time_s
            if not beyond:
                self.count, self.end_s = index + 1, clock.end_s
            if not index:
                self.start_s = time_s
                self.facts |= video.facts | {"start_s": max(round(time_s - video.origin_s, 6), 0)}
            if frame is None:
                continue
            if frame.is_corrupt and mark != SPLIT:
                check_memory(frame.width * frame.height)
                video.note("damaged video: parts of a picture are missing", broken=False)
            if self._takes(index, time_s, mark == CHOSEN):
                picture = make_picture(frame)
                self.facts.setdefault("pixel_aspect", make_picture.pixel_aspect)
                yield picture, index, time_s, frame
        if not beyond:
            self.damage = video.damage


def _from_first(video: Video, slots: Iterator[Slot]) -> Iterator[Slot]:
    for slot in slots:
        if slot[3] == FIRST:
            video.damage = None  # the previous span has read this far, and with the pictures that these refer to
            return chain([slot], slots)
    raise MediaError("the keyframe that starts a span cannot be decoded")
