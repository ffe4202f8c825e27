"""A file's video stream as packets, and what its container says about missing data."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, BinaryIO

import av
import av.logging
from av.stream import Discard, Disposition

from faceparse.media.errors import MAX_PIXELS, MediaError, check_size
from faceparse.media.source import Source
from faceparse.media.video.damage import TRUNCATED, hearing, is_cut_short, lacks_its_end, note_complaints, watching

_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_COMMON_FORMATS = ("mov", "matroska", "mpegts", "mpeg", "avi", "flv", "mxf", "asf", "dv")
_MATROSKA = b"\x1a\x45\xdf\xa3"
RUN_UP_BYTES = 1 << 16  # after a seek by byte, the parser needs a picture or two to find its step
_MAX_READ_ERRORS = 100  # in a row; a demuxer that cannot get past an error repeats it for ever


class NoVideoError(MediaError):
    """A sound container with no moving picture in it."""


class NoDecoderError(MediaError):
    """It is video, in a codec that FFmpeg does not have."""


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
        self.broken = False  # packets were lost or refused since the decoder last started afresh
        with self.source.reading(), hearing, av.logging.Capture() as log:
            self.container = open_container(self.source)
        self.format = self.container.format.name.partition(",")[0]
        note_complaints(log, self.format, partial(self.note, broken=False))  # opening reads the first packets
        self.stream = _main_stream(self.container)
        self.is_still = self.format.endswith("_pipe") or self.format == "ico"
        self.is_common = self.format in _COMMON_FORMATS
        self.tick_s = float(self.stream.time_base or 0)
        self.seeks_by_byte = self.format in ("mpegts", "mpeg")  # no index, and timestamps may start again anywhere
        self.context = self.stream.codec_context
        for stream in self.container.streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all
        if self.damage and self.format == "flv":  # read those packets again, to hear of the damage in its place
            with suppress(av.FFmpegError):
                self.seek(self.stream.start_time or 0)

    @property
    def duration_s(self) -> float:
        """As the header has it, which may be wrong; 0 where it does not say."""
        if self.stream.duration:
            return max(self.stream.duration * self.tick_s, 0)
        return max((self.container.duration or 0) / av.time_base, 0)

    @cached_property
    def crop(self) -> tuple[int, ...]:
        """Pixels that the container cuts from the left, right, top and bottom.

        PyAV shows a stream's side data only in FFmpeg's description of the file.
        """
        if self.format not in ("mov", "matroska"):
            return 0, 0, 0, 0
        with hearing:
            text = self.container.dumps_format()  # type: ignore[attr-defined]
        own = re.search(rf"^  Stream #0:{self.stream.index}\b.*\n((?:    .*\n)*)", text, re.MULTILINE)
        found = own and re.search(r"^ +Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)$", own[1], re.MULTILINE)
        return tuple(map(int, found.groups())) if found else (0, 0, 0, 0)

    @property
    def origin_s(self) -> float:
        """The timestamp at which a player starts the file, which may be before its first picture."""
        return max((self.container.start_time or 0) / av.time_base, 0)

    @property
    def facts(self) -> dict[str, Any]:
        """Columns of the `files` table that the header gives."""
        tags = (each.metadata.get("timecode", "") for each in (self.stream, *self.container.streams, self.container))
        others = [
            each for each in _moving_streams(self.container) if each.index != self.stream.index and each.frames != 1
        ]
        has_more = others and self.container.metadata.get("major_brand") != "avis"  # whose other is its transparency
        return {
            "frame_rate": float(self.stream.guessed_rate or 0),
            "timecode": next((tag for tag in tags if re.fullmatch(r"(\d\d:){2}\d\d[:;.]\d{2,3}", tag)), None),
            "note": f"only one of {len(others) + 1} video streams was indexed" if has_more else None,
        }

    def note(self, damage: str, broken: bool = True) -> None:
        self.damage, self.broken = self.damage or damage, self.broken or broken

    def seek(self, place: int, backward: bool = True) -> None:
        self.container.seek(place, backward=backward, stream=self.stream, unsupported_byte_offset=self.seeks_by_byte)

    def seam_at(self, key: av.Packet) -> Seam:
        position = key.pos or 0
        return Seam(position, key.size, max(position - RUN_UP_BYTES, 0) if self.seeks_by_byte else timestamp_of(key))

    def packets_from(self, seam: Seam) -> Iterator[av.Packet]:
        """Seeks may land late, so check, and back off further each time."""
        step = RUN_UP_BYTES if self.seeks_by_byte else round(1 / self.tick_s)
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
            try:
                for packet in watching(self.container.demux(self.stream), self.format, self.source, self.note):
                    if packet.size:  # an empty packet would tell the decoder that the stream has ended
                        errors = 0
                        yield packet
                break
            except av.FFmpegError as error:
                errors += 1
                self.note(f"damaged container: {error.strerror}")
        if is_cut_short(self.format, self.source, self.stream):
            self.damage = TRUNCATED


def timestamp_of(packet: av.Packet) -> int:
    return packet.pts if packet.pts is not None else packet.dts or 0


def open_container(source: Source, thorough: bool = False) -> av.container.InputContainer:
    """`thorough` has FFmpeg look into the streams, as copying them needs."""
    if not source.size:
        raise MediaError("the file is empty")
    head = source.read_at(0, 12)
    options = {"max_pixels": str(MAX_PIXELS), "threads": "1"}
    container_options = {"protocol_whitelist": "none", "fflags": "-genpts"}  # a playlist can open nothing
    if (head[4:8] == b"ftyp" or head[:4] == _MATROSKA) and not thorough:
        # The header describes every stream, so FFmpeg need not decode the first pictures to find out.
        options["skip_frame"] = "all"
        container_options["probesize"] = "32"
    elif head[:3] == b"FLV":
        container_options["fpsprobesize"] = "0"
    elif head[8:12] == b"AVI ":
        container_options["fflags"] += "+sortdts"  # read by the index: damage then shifts no later frame's time
    form = "jpeg_pipe" if head[:3] == b"\xff\xd8\xff" else None
    try:
        return av.open(source, "r", form, options, container_options, **_LENIENT_TAGS)
    except av.error.MemoryError:
        raise
    except av.FFmpegError as error:
        if head[4:8] == b"ftyp" and lacks_its_end(source):
            raise MediaError("truncated: the file was cut off before its index, which is written last") from error
        raise MediaError(f"not a readable video or image: {error.strerror}") from error


def _moving_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Cover art and chapter pictures are not video."""
    artwork = Disposition.attached_pic | Disposition.timed_thumbnails
    return [stream for stream in container.streams.video if not stream.disposition & artwork]


def _main_stream(container: av.container.InputContainer) -> av.VideoStream:
    """The default stream, else the largest."""
    if not (streams := _moving_streams(container)):
        raise (NoVideoError if container.streams else MediaError)("the file holds no picture")
    if not (decodable := [stream for stream in streams if stream.codec_context is not None]):
        form = container.format
        raise (MediaError if form.name == "svg_pipe" else NoDecoderError)(
            f"there is no decoder for this {form.long_name}"
        )
    stream = max(decodable, key=_rank)
    check_size(stream.codec_context.width, stream.codec_context.height)
    return stream


def _rank(stream: av.VideoStream) -> tuple[bool, bool, int]:
    moves = stream.frames != 1  # an animated AVIF also holds a still
    return (
        moves,
        bool(stream.disposition & Disposition.default),
        stream.codec_context.width * stream.codec_context.height,
    )
