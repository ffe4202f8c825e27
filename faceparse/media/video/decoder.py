"""Packets to frames in presentation order, between two seams."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Literal

import av

from faceparse.media.errors import MAX_PIXELS, check_memory, check_size
from faceparse.media.video.container import Seam, Video
from faceparse.media.video.drift import Drift

Deblocking = Literal["auto", "all", "references", "none"]
_SKIP_LOOP_FILTER = {"auto": "noref", "all": "default", "references": "noref", "none": "all"}
_DVD_SECTOR = 2048
REORDER_DEPTH = 16  # the most pictures that can follow a keyframe in the file and be shown before it

# What a packet's `opaque` carries through the decoder to its picture.
FIRST = "first"  # the span starts here; pictures shown earlier are the previous span's
FOLLOWING = "following"  # the next span has started
SPLIT = "split"  # may be incomplete with nothing lost

Slot = tuple[int | None, int, av.VideoFrame | None, object]  # timestamp, duration, frame if decoded, mark


class Decoder:
    """One single-threaded decoder that notes damage and goes on."""

    def __init__(self, video: Video, deblocking: Deblocking = "all", drift: Drift | None = None) -> None:
        """With `drift`, it skips the loop filter everywhere, and raises DriftError if that would do harm."""
        self._video, self._drift = video, drift
        self._key: av.Packet | None = None
        self.context = context = video.context
        context.thread_count = 1
        context.copy_opaque = True
        context.options = {"max_pixels": str(MAX_PIXELS), "skip_loop_filter": _SKIP_LOOP_FILTER[deblocking]}
        if drift:
            context.options |= {"skip_loop_filter": "all", "export_side_data": "venc_params"}
        if context.name == "h264":
            # Take the reordering depth from the stream's level. FFmpeg otherwise learns it by dropping a picture,
            # and would drop another one in each span.
            context.options["strict"] = "strict"

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """None drains the decoder and leaves it ready for any keyframe."""
        frames = []
        if packet is not None and packet.is_keyframe:
            if self._video.broken:
                # After a loss H.264 misjudges the order of sound pictures and drops them. Starting afresh keeps them,
                # and is what a span that began here would do.
                frames = self.decode(None)
            self._key = packet
        try:
            frames += self.context.decode(packet) if packet is not None or self.context.is_open else []
        except av.error.MemoryError:
            raise
        except av.FFmpegError as error:
            check_size(self.context.coded_width, self.context.coded_height)
            check_memory(self.context.width * self.context.height)
            if packet is None or packet.opaque != SPLIT:
                leading = packet is not None and self._key is not None and leads(packet, self._key)
                self._video.note(f"damaged video: {error.strerror}", broken=not leading)
        if packet is None:
            self.context.flush_buffers()
            self._video.broken = False
        for frame in frames if self._drift else ():
            self._drift.see(frame)  # type: ignore[union-attr]
        return frames

    def timestamp(self, frame: av.VideoFrame) -> int | None:
        # FFmpeg's best effort mends stamps written in decoding order. In a broadcast stream, a splice or a loss makes
        # it distrust sound ones from there on, which a span that starts later would not do.
        if self._video.format in ("mpegts", "mpeg", "mxf") and frame.pts is not None:
            return frame.pts
        return frame.best_effort_timestamp


def leads(packet: av.Packet, key: av.Packet) -> bool:
    """Stored after a keyframe and shown before it, so it may need the group of pictures before."""
    return key.is_keyframe and packet.pts is not None and key.pts is not None and packet.pts < key.pts


def span_packets(video: Video, start: Seam | None, stop: Seam | None) -> Iterator[av.Packet]:
    """The packets from `start` on, with the two seams marked.

    In an open group of pictures the first few shown need the group before. So the earlier span reads on until the
    picture at `stop` comes out of the decoder, and the later span drops what comes out before that picture.
    """
    packets = video.packets_from(start) if start else video.packets()
    if video.format == "mpeg" and video.source.size % _DVD_SECTOR == 0:
        packets = _marking_last(packets)
    if start:
        key = next(packets)
        key.opaque = FIRST
        yield key
    for packet in packets:
        if stop and stop.is_reached(packet):
            if not (found := stop.is_at(packet)):
                video.note("damaged container: a keyframe was passed over")
            packet.opaque = FOLLOWING
            yield packet
            for count, later in enumerate(packets):  # in case the keyframe's own picture is lost
                if count >= REORDER_DEPTH or not found:
                    later.opaque = FOLLOWING
                yield later
            return
        yield packet


def _marking_last(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """A DVD's program stream is split into files between any two sectors, usually in the middle of a picture."""
    for packet, following in pairwise(chain(packets, [None])):
        if packet is not None:
            packet.opaque = SPLIT if following is None else None
            yield packet


def every_frame(decoder: Decoder, packets: Iterable[av.Packet]) -> Iterator[Slot]:
    for packet in chain(packets, [None]):
        for frame in decoder.decode(packet):
            yield decoder.timestamp(frame), frame.duration, frame, frame.opaque


def whole_frames(video: Video, slots: Iterable[Slot]) -> Iterator[Slot]:
    """HEVC codes interlaced video as a picture for each field. The first field of each pair stands for the frame."""
    carried, start = None, video.stream.start_time or 0
    for count, (timestamp, duration, frame, mark) in enumerate(slots):
        if frame is None or not is_field(frame, video):
            yield timestamp, duration, frame, mark
        elif (round((timestamp - start) / duration) if timestamp is not None and duration else count) % 2:
            carried = mark
        else:
            yield timestamp, 2 * duration, frame, mark or carried
            carried = None


def is_field(frame: av.VideoFrame, video: Video) -> bool:
    """The shape tells a field from a whole frame that is flagged as interlaced."""
    return frame.interlaced_frame and video.context.name == "hevc" and frame.width > 1.85 * frame.height


def first_frame(video: Video) -> av.VideoFrame | None:
    """None unless the stream starts soundly."""
    frame = next((frame for _, _, frame, _ in every_frame(Decoder(video), islice(video.packets(), 300))), None)
    return frame if frame and not frame.is_corrupt and not video.damage else None
