"""Packets to frames in presentation order, between two seams."""

from collections.abc import Iterable, Iterator
from typing import Literal

import av

from faceparse.media.container import Seam, Video
from faceparse.media.errors import MAX_PIXELS

Deblocking = Literal["all", "references", "none"]
_SKIP_LOOP_FILTER = {"all": "default", "references": "noref", "none": "all"}
_REORDER_DEPTH = 16  # the most pictures that can follow a keyframe in the file and be shown before it

# What a packet's `opaque` carries through the decoder to its picture.
LEADING = "leading"  # stored after the span's first keyframe but shown before it: the previous span's picture
FOLLOWING = "following"  # the next span's picture

Slot = tuple[int | None, int, av.VideoFrame | None, str | None]  # timestamp, duration, frame if decoded, mark


class Decoder:
    """One single-threaded decoder that notes damage and goes on."""

    def __init__(self, video: Video, deblocking: Deblocking = "all") -> None:
        self._video = video
        self.context = context = video.stream.codec_context
        context.thread_count = 1
        context.copy_opaque = True
        context.options = {"max_pixels": str(MAX_PIXELS), "skip_loop_filter": _SKIP_LOOP_FILTER[deblocking]}
        if context.name == "h264":
            # Take the reordering depth from the stream's level. FFmpeg otherwise learns it by dropping a picture,
            # and would drop another one in each span.
            context.options["strict"] = "strict"

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """None drains the decoder and leaves it ready for any keyframe."""
        try:
            return self.context.decode(packet)
        except av.error.MemoryError:
            raise
        except av.FFmpegError as error:
            if packet is None or packet.opaque != LEADING:
                self._video.note(f"damaged video: {error.strerror}")
            return []
        finally:
            if packet is None:
                self.context.flush_buffers()


def span_packets(video: Video, start: Seam | None, stop: Seam | None) -> Iterator[av.Packet]:
    """The packets from `start` on, marked where their pictures are another span's.

    Seams are told by byte position, because timestamps repeat, jump and go missing. In an open group of pictures the
    first few need the group before: the earlier span reads on past `stop` for them, and the later one drops them.
    """
    if start is not None:
        video.seek(start.seek_to)
    packets = video.packets()
    if start is not None:
        key = next((packet for packet in packets if (packet.pos or -1) >= start.position), None)
        video.damage = None  # whatever lay before the seam is the previous span's to report
        if key is None:
            return
        yield key
    for count, packet in enumerate(packets):
        if stop is not None and (packet.pos or -1) >= stop.position:
            yield from _past_seam(packet, packets)
            return
        if start is not None and count < _REORDER_DEPTH and _leads(packet, key):
            packet.opaque = LEADING
        if packet.is_corrupt:
            video.note("damaged container: a packet is incomplete")
        yield packet


def _past_seam(key: av.Packet, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    key.opaque = FOLLOWING
    yield key
    for count, packet in enumerate(packets):
        if count >= _REORDER_DEPTH or not _leads(packet, key):
            return
        yield packet


def _leads(packet: av.Packet, key: av.Packet | None) -> bool:
    return key is not None and packet.pts is not None and key.pts is not None and packet.pts < key.pts


def every_frame(decoder: Decoder, packets: Iterable[av.Packet]) -> Iterator[Slot]:
    for packet in packets:
        for frame in decoder.decode(packet):
            yield frame.best_effort_timestamp, frame.duration, frame, frame.opaque
    for frame in decoder.decode(None):
        yield frame.best_effort_timestamp, frame.duration, frame, frame.opaque
