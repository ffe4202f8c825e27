"""Decode a few pictures of a stream, and count the rest from their packets."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import av

from faceparse.media.video.container import Video, timestamp_of
from faceparse.media.video.decoder import FIRST, FOLLOWING, Decoder, Slot, every_frame, leads

CHOSEN = "chosen"
_ONE_PICTURE_A_PACKET = ("h264", "hevc", "mpeg1video", "mpeg2video", "vp9", "libdav1d")
_TRUE_TIMESTAMPS = ("mov", "matroska", "flv", "mpegts", "mpeg", "mxf")
_LONGEST_GAP = 2.5  # in sampling intervals: a keyframe this near is worth waiting for
_MOST_PACKETS, _MOST_BYTES = 1000, 64 << 20  # held at once, where keyframes are far apart


class CannotSkipError(Exception):
    """Packets and pictures may not match one to one from here on: only decoding them all gives true numbers."""


def can_skip(video: Video) -> bool:
    codec = video.context.codec
    return codec.intra_only or (codec.name in _ONE_PICTURE_A_PACKET and video.format in _TRUE_TIMESTAMPS)


class Survey:
    """Takes keyframes where they come often enough. Between distant ones it decodes only the pictures that others
    refer to, and only as far as the last sample."""

    def __init__(self, video: Video, decoder: Decoder, sample_seconds: float) -> None:
        self._video, self._decoder = video, decoder
        self._interval = sample_seconds / video.tick_s * (1 - 1e-9)
        self._latest = float("-inf")  # timestamp of the latest sample
        self._waiting: deque[av.Packet] = deque()  # in presentation order
        self._samples: set[int | None] = set()  # the timestamps among them whose pictures are wanted
        if video.format == "mpeg":  # stamps only some pictures
            video.container.flags |= av.container.Flags.gen_pts.value  # type: ignore[operator]

    def slots(self, packets: Iterator[av.Packet]) -> Iterator[Slot]:
        opening: list[av.Packet] | None = []
        for group, complete in _groups(packets):
            if opening is None or (not opening and _starts_cleanly(group)):
                opening = None
                yield from self._sample(group, complete)
            elif not complete or len(opening) > _MOST_PACKETS:
                raise CannotSkipError
            else:  # only the decoder knows which pictures it can make of a stream that was cut anywhere
                opening += group
                if group[0].is_keyframe and not group[0].is_discard:
                    yield from every_frame(self._decoder, opening)
                    self._latest, opening = group[0].pts or 0, None
        if opening:
            raise CannotSkipError

    def _sample(self, group: list[av.Packet], complete: bool) -> Iterator[Slot]:
        if len({packet.pts for packet in group} - {None}) < len(group):
            raise CannotSkipError
        shown = sorted((packet for packet in group if not packet.is_discard), key=timestamp_of)
        chosen = self._choose(group[0], shown, complete)
        self._waiting.extend(shown)
        self._samples |= chosen
        needed = max((at + 1 for at, packet in enumerate(group) if packet.pts in chosen), default=0)
        for packet in group[:needed] if complete else group:
            if not leads(packet, group[0]):
                self._decoder.context.skip_frame = "DEFAULT" if packet.pts in chosen else self._rest
                yield from self._emit(self._decoder.decode(packet))
        if complete:
            yield from self._emit(self._decoder.decode(None))
            yield from self._emit_skipped()
            if self._waiting:
                raise CannotSkipError

    @property
    def _rest(self) -> Literal["DEFAULT", "NONREF"]:
        return "DEFAULT" if self._decoder.context.name == "libdav1d" else "NONREF"  # dav1d reads this only once

    def _choose(self, key: av.Packet, shown: list[av.Packet], complete: bool) -> set[int]:
        chosen, start = set(), timestamp_of(key)
        end = timestamp_of(shown[-1]) + (shown[-1].duration or 0) if shown and complete else float("inf")
        for packet in shown:
            if leads(packet, key):
                continue
            timestamp = timestamp_of(packet)
            since = abs(timestamp - self._latest)
            if packet is key and key.is_keyframe:
                due = since + min(end - start, self._interval) / 2 >= self._interval
            else:
                due = since >= self._interval and abs(end - self._latest) > _LONGEST_GAP * self._interval
            if due or (packet is key and key.opaque in (FIRST, FOLLOWING)):
                chosen.add(timestamp)
                self._latest = timestamp
        return chosen

    def _emit(self, frames: list[av.VideoFrame]) -> Iterator[Slot]:
        for frame in frames:
            # H.264 and HEVC may store each field of an interlaced picture in a packet of its own.
            if frame.is_corrupt or (frame.interlaced_frame and self._decoder.context.name in ("h264", "hevc")):
                raise CannotSkipError
            if frame.pts in self._samples:
                yield from self._emit_skipped()
                self._samples.remove(frame.pts)
                packet = self._waiting.popleft()
                if packet.pts != frame.pts:
                    raise CannotSkipError
                yield packet.pts, packet.duration or 0, frame, packet.opaque or CHOSEN

    def _emit_skipped(self) -> Iterator[Slot]:
        if self._video.damage:
            raise CannotSkipError
        while self._waiting and self._waiting[0].pts not in self._samples:
            packet = self._waiting.popleft()
            yield packet.pts, packet.duration or 0, None, packet.opaque


def _starts_cleanly(group: list[av.Packet]) -> bool:
    key = group[0]
    shown = [packet for packet in group if not packet.is_discard]
    return key.opaque == FIRST or (key.is_keyframe and bool(shown) and not any(leads(packet, key) for packet in shown))


def _groups(packets: Iterator[av.Packet]) -> Iterator[tuple[list[av.Packet], bool]]:
    """Packets from one keyframe to the next, and True; or, and False, as many of them as may be held."""
    group: list[av.Packet] = []
    size = last = 0
    for packet in packets:
        full = (len(group) >= _MOST_PACKETS or size >= _MOST_BYTES) and timestamp_of(packet) > last
        if group and (packet.is_keyframe or full):
            yield group, packet.is_keyframe
            group, size = [], 0
        last = max(last, timestamp_of(packet)) if group else timestamp_of(packet)
        group.append(packet)
        size += packet.size
    if group:
        yield group, True
