"""Find an indexed frame again, by its time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import BinaryIO

import av

from faceparse.media.errors import MediaError
from faceparse.media.video.container import Seam, Video, timestamp_of
from faceparse.media.video.decoder import Decoder
from faceparse.media.video.reader import Span, VideoReader
from faceparse.media.video.spans import is_splittable, next_keyframe
from faceparse.picture import Picture

SAME_TIME_S = 5e-4
_NEAR_S = 1.0  # decoding this far is no dearer than a seek
_SPLICED_S = 1.0  # header and index differ in length by this much where jumps were closed


class Player:
    """Times are the index's, 0 at frame 0. `duration_s` is the index's too."""

    def __init__(self, file: BinaryIO, duration_s: float) -> None:
        self._file, self._duration_s = file, duration_s
        self._reader = VideoReader(file)
        self._frames = iter(self._reader)
        self._frame = next(self._frames, None)
        self.origin_s, self.size = self._reader.start_s, (self._reader.width, self._reader.height)

    def play(self, time_s: float) -> Iterator[tuple[Picture, float]]:
        """Pictures and times from some point at or before `time_s`, which must not lie behind the latest picture."""
        target_s = self.origin_s + time_s
        if (
            self._frame
            and target_s - self._frame.time_s > _NEAR_S
            and (seam := self._seam(self._frame.time_s, target_s))
        ):
            self._reader = VideoReader(self._file, Span(start=seam, size=self.size))
            self._frames = iter(self._reader)
            self._frame = next(self._frames, None)
        while self._frame:
            yield self._frame.picture, self._frame.time_s - self.origin_s
            self._frame = next(self._frames, None)

    def _seam(self, now_s: float, target_s: float) -> Seam | None:
        """A keyframe between the two times, where timestamps can be trusted to find one."""
        with suppress(MediaError, av.FFmpegError):
            video = Video(self._file)
            with video.container, video.source.reading():
                if not is_splittable(video):
                    return None
                if video.seeks_by_byte and abs(video.duration_s - self._duration_s) > _SPLICED_S:
                    return None
                # AVI stamps pictures as they are decoded, a few frames before they are shown.
                decoder, last = Decoder(video), round((target_s - (video.format == "avi")) / video.tick_s)
                for back_s in 0, 1, 4, 16:
                    video.container.seek(last - round(back_s / video.tick_s), stream=video.stream)
                    packets = takewhile(lambda packet: timestamp_of(packet) <= last + 1 / video.tick_s, video.packets())
                    key = next_keyframe(video, decoder, packets)
                    if key is not None and timestamp_of(key) <= last:
                        return video.seam_at(key) if timestamp_of(key) * video.tick_s > now_s else None
        return None
