"""A file's video stream as packets, and what its container says about missing data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import av
import av.logging
from av.stream import Discard, Disposition

from faceparse.media.errors import MAX_PIXELS, MediaError, check_size
from faceparse.media.source import Source

_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_MATROSKA = b"\x1a\x45\xdf\xa3"
_MAX_READ_ERRORS = 100  # in a row; a demuxer that cannot get past an error repeats it for ever


class NoVideoError(MediaError):
    """A sound container with no moving picture in it."""


@dataclass(frozen=True, slots=True)
class Seam:
    """A keyframe that decoding can start from."""

    position: int  # of its packet, in bytes: timestamps repeat, jump and go missing
    size: int
    seek_to: int  # a byte where `Video.seeks_by_byte`, else a timestamp

    def is_at(self, packet: av.Packet) -> bool:
        return packet.pos == self.position and packet.size == self.size

    def is_reached(self, packet: av.Packet) -> bool:
        return (packet.pos or 0) > self.position or self.is_at(packet)


class Video:
    """The main video stream of a file. `damage` is the first sign of lost data that anyone has noted."""

    def __init__(self, file: BinaryIO) -> None:
        self.source = Source(file)
        self.damage: str | None = None
        with self.source.reading():
            self.container = _open(self.source)
        self.format = self.container.format.name.partition(",")[0]
        self.stream = _main_stream(self.container)
        self.tick_s = float(self.stream.time_base or 0)
        self.seeks_by_byte = self.format in ("mpegts", "mpeg")  # no index, and timestamps may start again anywhere
        for stream in self.container.streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all

    @property
    def duration_s(self) -> float:
        """As the header has it, which may be wrong; 0 where it does not say."""
        if self.stream.duration:
            return max(self.stream.duration * self.tick_s, 0)
        return max((self.container.duration or 0) / av.time_base, 0)

    def note(self, damage: str) -> None:
        self.damage = self.damage or damage

    def seek(self, place: int) -> None:
        self.container.seek(place, stream=self.stream, unsupported_byte_offset=self.seeks_by_byte)

    def packets_from(self, seam: Seam) -> Iterator[av.Packet]:
        """Seeks may land late, so check, and back off further each time."""
        step = 1 << 16 if self.seeks_by_byte else round(1 / self.tick_s)
        earliest = 0 if self.seeks_by_byte else min(self.stream.start_time or 0, seam.seek_to)
        for back in (0, *(step * 4**power for power in range(10))):
            with suppress(av.FFmpegError):
                self.seek(max(seam.seek_to - back, earliest))
                packets = self.packets()
                key = next(filter(seam.is_reached, packets), None)
                if key is not None and seam.is_at(key):
                    return chain([key], packets)
        raise MediaError(f"cannot seek to the keyframe at byte {seam.position}")

    def packets(self) -> Iterator[av.Packet]:
        """From the current place to the end, in decoding order, going on after errors."""
        errors = 0
        while errors < _MAX_READ_ERRORS:
            packets = self.container.demux(self.stream)
            try:
                for packet in self._watching_log(packets) if self.format == "matroska" else packets:
                    if packet.size:  # an empty packet would tell the decoder that the stream has ended
                        errors = 0
                        yield packet
                break
            except av.FFmpegError as error:
                errors += 1
                self.note(f"damaged container: {error.strerror}")
        if self._is_cut_short():
            self.damage = "truncated: the file ends before its container does"

    def _watching_log(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """The Matroska demuxer skips damage and stops at a cut without an error: it only logs them."""
        level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        while True:
            av.logging.set_level(av.logging.ERROR)
            av.logging.set_skip_repeated(False)
            try:
                with av.logging.Capture() as logs:
                    packet = next(packets, None)
            finally:
                av.logging.set_level(level)
                av.logging.set_skip_repeated(skip_repeated)
            for _, name, message in logs:
                if name.startswith("matroska"):
                    cause = "truncated" if "prematurely" in message else "damaged container"
                    self.note(f"{cause}: {message.partition(' at pos')[0].strip()}")
            if packet is None:
                return
            yield packet

    def _is_cut_short(self) -> bool:
        """Most demuxers end without a word where a file was cut, so ask the container's own structure."""
        size, read_at = self.source.size, self.source.read_at
        match self.format:
            case "mov":
                entries = self.stream.index_entries
                return len(entries) > 0 and entries[-1].pos + entries[-1].size > size
            case "avi":  # above 1 GB, a chain of RIFF chunks
                end = 0
                while (header := read_at(end, 8))[:4] == b"RIFF":
                    end += 8 + int.from_bytes(header[4:], "little")
                return end > size + 1
            case "mpegts":  # whole packets, each with a sync byte: plain, Blu-ray, or with parity
                tail = read_at(max(size - 408, 0), 408)
                layouts = (188, 188), (188, 192), (204, 204)
                return len(tail) == 408 and not any(tail[-last] == tail[-last - step] == 0x47 for last, step in layouts)
            case "flv":  # each tag is followed by its own length
                length = int.from_bytes(read_at(size - 4, 4))
                return int.from_bytes(read_at(size - 3 - length, 3)) + 11 != length
            case "asf":  # the File Properties object holds the file's size
                header = read_at(0, 4096)
                at = header.find(b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11")
                return (
                    at >= 0 and not header[at + 88] & 1 and int.from_bytes(header[at + 40 : at + 48], "little") > size
                )
            case "mxf":  # the header partition points to the footer
                header = read_at(0, 64)
                at = 17 + (header[16] & 0x7F if header[16] & 0x80 else 0) + 24
                return header[:4] == b"\x06\x0e\x2b\x34" and int.from_bytes(header[at : at + 8]) >= size
            case "gif":
                return not read_at(max(size - 64, 0), 64).rstrip(b"\0\r\n").endswith(b";")
        return False


def _open(source: Source) -> av.container.InputContainer:
    if not source.size:
        raise MediaError("the file is empty")
    head = source.read_at(0, 12)
    options = {"max_pixels": str(MAX_PIXELS), "threads": "1"}
    container_options = {"protocol_whitelist": "none", "fflags": "-genpts"}  # a playlist can open nothing
    if head[4:8] == b"ftyp" or head[:4] == _MATROSKA:
        # The header describes every stream, so FFmpeg need not decode the first pictures to find out.
        options["skip_frame"] = "all"
        container_options["probesize"] = "32"
    elif head[8:12] == b"AVI ":
        container_options["fflags"] += "+sortdts"  # read by the index: damage then shifts no later frame's time
    try:
        return av.open(source, "r", options=options, container_options=container_options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise MediaError(f"not a readable video or image: {error.strerror}") from error


def _main_stream(container: av.container.InputContainer) -> av.VideoStream:
    """The default stream, else the largest. Cover art and chapter pictures are not video."""
    artwork = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & artwork]
    if not streams:
        raise (NoVideoError if container.streams else MediaError)("the file holds no picture")
    if not (decodable := [stream for stream in streams if stream.codec_context is not None]):
        raise MediaError("there is no decoder for this video codec")
    stream = max(decodable, key=lambda one: (bool(one.disposition & Disposition.default), one.width * one.height))
    check_size(stream.width, stream.height)
    return stream
