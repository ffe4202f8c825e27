"""A stretch of a file's sound."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import av
import numpy as np

from faceparse.media.source import Source
from faceparse.media.video.container import open_container

RATE = 48_000
_RUN_UP_S = 1.0  # decoders need some sound before they give the right samples
_DRIFT = RATE // 50  # timestamps are often rounded, so samples are laid end to end until they are this far off


class Sound:
    """Gives the first sound stream from a timestamp on, with silence wherever the file has none."""

    def __init__(self, file: BinaryIO, start_s: float) -> None:
        self._container, self._start_s = open_container(Source(file)), start_s
        streams = [stream for stream in self._container.streams.audio if stream.codec_context]
        self.stream = streams[0] if streams else None
        self.layout = "mono" if self.stream and self.stream.channels == 1 else "stereo"
        self._blocks, self._held = self._decoded(), np.zeros((1 + (self.layout == "stereo"), 0), np.float32)

    def _decoded(self) -> Iterator[np.ndarray]:
        assert self.stream
        if self._start_s - _RUN_UP_S > (self._container.start_time or 0) / av.time_base:
            with suppress(av.FFmpegError):
                self._container.seek(round((self._start_s - _RUN_UP_S) * av.time_base))
        resampler, form, place, given = None, None, None, 0
        with suppress(av.FFmpegError):
            for frame in (frame for packet in self._container.demux(self.stream) for frame in _frames_of(packet)):
                if resampler is None or form != (frame.format.name, frame.layout.name, frame.sample_rate):
                    resampler, form = (
                        av.AudioResampler("fltp", self.layout, RATE),
                        (frame.format.name, frame.layout.name, frame.sample_rate),
                    )
                stamped = round((frame.time - self._start_s) * RATE) if frame.time is not None else place or 0
                place = stamped if place is None or abs(stamped - place) > _DRIFT else place
                for block in (each.to_ndarray() for each in resampler.resample(frame)):
                    while given < place:
                        yield np.zeros((len(block), count := min(place - given, RATE)), np.float32)
                        given += count
                    yield (fresh := block[:, given - place :])
                    place, given = place + block.shape[1], given + fresh.shape[1]

    def take(self, count: int) -> np.ndarray:
        """The next (channels, count) samples."""
        while self._held.shape[1] < count:
            self._held = np.hstack([self._held, next(self._blocks, np.zeros((len(self._held), count), np.float32))])
        taken, self._held = self._held[:, :count], self._held[:, count:]
        return np.ascontiguousarray(taken)

    def close(self) -> None:
        self._container.close()


def _frames_of(packet: av.Packet) -> list[av.AudioFrame]:
    with suppress(av.FFmpegError):  # a damaged packet becomes silence
        return packet.decode()  # type: ignore[return-value]
    return []
