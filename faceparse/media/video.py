"""A span of a video as upright pictures with numbers and times."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import BinaryIO

from faceparse.media.clock import Clock
from faceparse.media.container import Seam, Video
from faceparse.media.decoding import FOLLOWING, LEADING, Deblocking, Decoder, every_frame, span_packets
from faceparse.media.errors import MediaError
from faceparse.media.planes import PictureMaker
from faceparse.picture import Picture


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
        self.following: Picture | None = None  # the next span's first picture

    def __iter__(self) -> Iterator[Frame]:
        started = perf_counter()
        video = Video(self._file)
        with video.container, video.source.reading():
            yield from self._frames(video, started)
        self.damage = video.damage
        if not self.count and self._span.start is self._span.stop is None:
            raise MediaError(video.damage or "no picture could be decoded")

    def _frames(self, video: Video, started: float) -> Iterator[Frame]:
        span, clock = self._span, Clock(video)
        tagged_aspect = None if video.seeks_by_byte else video.stream.sample_aspect_ratio
        make_picture = PictureMaker(video.stream, tagged_aspect, span.size)
        slots = every_frame(Decoder(video, self._deblocking), span_packets(video, span.start, span.stop))
        due_s = float("-inf")
        for timestamp, duration, frame, mark in slots:
            if mark == LEADING:
                continue
            time_s = clock.time_s(timestamp, duration)
            if mark == FOLLOWING:
                self.end_s, self.following = time_s, frame and make_picture(frame)
                return
            if not self.count:
                self.start_s = time_s
            self.count += 1
            self.end_s = clock.end_s
            if frame is None:
                continue
            if frame.is_corrupt:
                video.note("damaged video: parts of a picture are missing")
            if time_s >= due_s:
                if self._sample_seconds:
                    due_s = time_s + self._sample_seconds - 1e-6
                picture = make_picture(frame)
                self.width, self.height = picture.width, picture.height
                yield Frame(picture, self.count - 1, time_s, (perf_counter() - started) * 1e3)
                started = perf_counter()
