"""Split a video into spans that can be decoded apart."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from statistics import median
from typing import BinaryIO

import av
from av.video.frame import PictureType

from faceparse.media.errors import MediaError
from faceparse.media.source import Source
from faceparse.media.video.animation import is_animated_webp
from faceparse.media.video.container import RUN_UP_BYTES, Seam, Video, timestamp_of
from faceparse.media.video.decoder import FIRST, REORDER_DEPTH, Decoder
from faceparse.media.video.reader import Span, VideoReader

_MOST_SPANS_UNINDEXED = 8  # each of them has to read the file from its start
_MOST_BAD_KEYFRAMES = 20  # in a row: the stream has none that decoding can start from


def plan_spans(file: BinaryIO, shard_seconds: float) -> list[Span]:
    """Spans of about `shard_seconds`, each starting at a keyframe that has been decoded on its own to prove it."""
    if is_animated_webp(Source(file).read(32)):
        return [Span()]
    video = Video(file)
    with video.container, video.source.reading():
        duration_s = _duration_s(video)
        seams: list[tuple[Seam, float]] = []
        if not 0 < duration_s < 1.5 * shard_seconds and is_splittable(video):
            seams = (_by_byte if video.seeks_by_byte else _by_time)(video, duration_s, shard_seconds)
    if seams:
        with suppress(MediaError, StopIteration):
            picture = next(iter(VideoReader(file, Span(stop=seams[0][0])))).picture
            edges = [(None, 0.0), *seams, (None, duration_s or seams[-1][1] + shard_seconds)]
            whole = Span(size=(picture.width, picture.height))
            return [
                replace(whole, start=a, stop=b, seconds=max(to - since, 0)) for (a, since), (b, to) in pairwise(edges)
            ]
    return [Span(seconds=duration_s)]


def is_splittable(video: Video) -> bool:
    if not video.is_common or video.context.pix_fmt == "pal8":  # a palette outlives keyframes
        return False
    # An edit list can play the same bytes twice, or out of order.
    return video.format != "mov" or all(a < b for a, b in pairwise(entry.pos for entry in video.stream.index_entries))


def _duration_s(video: Video) -> float:
    """A broadcast stream's header is its last timestamp less its first, which a splice makes meaningless."""
    if not video.seeks_by_byte:
        return video.duration_s
    packets = list(islice(video.packets(), 100))
    read = max((packet.pos or 0 for packet in packets), default=0)
    steps = [b.dts - a.dts for a, b in pairwise(packets) if a.dts is not None and b.dts is not None]
    by_rate = max(median(steps or [0]), 0) * len(packets) * video.tick_s * video.source.size / max(read, 1)
    return video.duration_s if not by_rate or by_rate / 3 < video.duration_s < by_rate * 3 else by_rate


def _by_byte(video: Video, duration_s: float, shard_seconds: float) -> list[tuple[Seam, float]]:
    size, count = video.source.size, round(duration_s / shard_seconds)
    seams: list[tuple[Seam, float]] = []
    decoder = Decoder(video)
    for target in range(size // count, size - size // count // 2, size // count) if 1 < count < size else ():
        if seams and seams[-1][0].position >= target:
            continue
        video.seek(max(target - RUN_UP_BYTES, 0))
        packets = (packet for packet in islice(video.packets(), 3, None) if (packet.pos or 0) >= target)
        if (key := next_keyframe(video, decoder, packets)) is None:
            break
        position = key.pos or 0
        seams.append((video.seam_at(key), duration_s * position / size))
    return seams


def _by_time(video: Video, duration_s: float, shard_seconds: float) -> list[tuple[Seam, float]]:
    seams: list[tuple[Seam, float]] = []
    decoder, step = Decoder(video), max(round(shard_seconds / video.tick_s), 1)
    if (first := next(video.packets(), None)) is None:
        return []
    start = max(timestamp_of(first), video.stream.start_time or 0)
    end = start + duration_s / video.tick_s if duration_s else float("inf")
    target, position, indexed = start + step, first.pos or 0, True
    with suppress(av.FFmpegError):
        video.seek(start)  # makes Matroska load its index
        if video.format in ("matroska", "flv", "avi"):
            entries = video.stream.index_entries
            indexed = len(entries) > 0 and entries[-1].pos > video.source.size / 2
        while target < end - step / 2:
            video.seek(target, backward=video.format not in ("mov", "matroska"))  # their index finds the next one
            packets = (one for one in video.packets() if timestamp_of(one) >= target and (one.pos or 0) > position)
            if (key := next_keyframe(video, decoder, packets)) is None:
                break
            position, timestamp = key.pos or 0, timestamp_of(key)
            seams.append((video.seam_at(key), (timestamp - start) * video.tick_s))
            target = timestamp + step - (timestamp - start) % step
    every = 1 if indexed else len(seams) // _MOST_SPANS_UNINDEXED + 1
    return seams[every - 1 :: every]


def next_keyframe(video: Video, decoder: Decoder, packets: Iterator[av.Packet]) -> av.Packet | None:
    """Containers also flag pictures that only begin a gradual refresh, and some flag every picture."""
    keys = (packet for packet in packets if packet.is_keyframe and packet.pos and not packet.is_discard)
    for key in islice(keys, _MOST_BAD_KEYFRAMES):
        decoder.decode(None)
        key.opaque = FIRST
        frames = chain.from_iterable(map(decoder.decode, chain([key], islice(packets, REORDER_DEPTH + 1))))
        frame = next((frame for frame in frames if frame.opaque == FIRST), None)
        if frame and frame.key_frame and frame.pict_type <= PictureType.I and not (frame.is_corrupt or video.broken):
            return key
    return None
