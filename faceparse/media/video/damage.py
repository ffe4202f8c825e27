"""Signs of lost data that FFmpeg's demuxers pass over without an error."""

import logging
import re
import threading
from collections.abc import Callable, Iterator

import av
import av.logging

from faceparse.media.source import Source

Packets = Iterator[av.Packet]
Log = list[tuple[int, str, str]]
Note = Callable[[str], None]

TRUNCATED = "truncated: the file ends before its container does"
MISSING = "damaged container: packets are missing"

# What a demuxer logs when it skips damage or meets an early end.
_COMPLAINTS = {
    "matroska": re.compile(r"File ended prematurely|invalid as first byte|exceeds|Invalid|Unknown-sized|Length \d+"),
    "flv": re.compile("Packet mismatch"),
    "asf": re.compile("bad header"),
}
_TS_LAYOUTS = (188, 0), (192, 4), (204, 0)  # packet size and where its sync byte is: plain, Blu-ray, with parity
_TS_SYNC = 0x47
_MOST_CHECKED_BYTES = 4 << 20


def watching(packets: Packets, form: str, source: Source, note: Note) -> Packets:
    """The same packets; `note` hears of damage before the packet that follows it is yielded."""
    if form in _COMPLAINTS:
        packets = _watching_log(packets, form, note)
    if form in ("mpegts", "mxf"):
        return _watching_gaps(packets, form, source, note)
    return _watching_flags(packets, note)


def _watching_flags(packets: Packets, note: Note) -> Packets:
    for packet in packets:
        if packet.is_corrupt:
            note("damaged container: a packet is incomplete")
        yield packet


def _watching_log(packets: Packets, form: str, note: Note) -> Packets:
    while True:
        with hearing, av.logging.Capture() as log:
            packet = next(packets, None)
        if log:
            note_complaints(log, form, note)
        if packet is None:
            return
        yield packet


class _Hearing:
    """Turns FFmpeg's log on. It is the whole process's, so the last thread to leave puts it back as it was."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._before = av.logging.get_level(), av.logging.get_skip_repeated()
                av.logging.set_level(av.logging.INFO)
                av.logging.set_skip_repeated(False)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                av.logging.set_level(self._before[0])
                av.logging.set_skip_repeated(self._before[1])


hearing = _Hearing()
logging.getLogger("libav").addHandler(logging.NullHandler())  # or other threads' decoders would print meanwhile


def note_complaints(log: Log, form: str, note: Note) -> None:
    for level, name, message in log:
        if (
            level <= av.logging.ERROR
            and form in _COMPLAINTS
            and name.startswith(form)
            and _COMPLAINTS[form].search(message)
        ):
            note(TRUNCATED if "prematurely" in message else MISSING)


def _watching_gaps(packets: Packets, form: str, source: Source, note: Note) -> Packets:
    """MXF has a fixed frame rate. In a transport stream, a gap in time alone may be a varying rate, and a break in
    the packet counter alone may be where two segments were joined; both together are a loss."""
    position = timestamp = step = None
    for packet in packets:
        if packet.dts is not None and timestamp is not None:
            gap = packet.dts - timestamp > 1.6 * (step or packet.duration or float("inf")) > 0
            if gap and (form == "mxf" or _counter_breaks(source, position, packet.pos)):
                note(MISSING)
            step = None if gap else packet.dts - timestamp
        position, timestamp = packet.pos or position, packet.dts
        yield packet


def _counter_breaks(source: Source, start: int | None, stop: int | None) -> bool:
    """Whether the transport packets from one picture's first to another's fail to count up by one."""
    if start is None or stop is None or stop - start > _MOST_CHECKED_BYTES:
        return False
    data = source.read_at(start, stop - start + 8)
    for size, at in _TS_LAYOUTS:
        headers = [data[offset : offset + 4] for offset in range(at, len(data) - 3, size)]
        if headers and (stop - start) % size == 0 and all(header[0] == _TS_SYNC for header in headers):
            streams = [int.from_bytes(header[1:3]) & 0x1FFF for header in headers]
            own = [header for header, stream in zip(headers, streams, strict=True) if stream == streams[0]]
            counters = [header[3] & 15 for header in own if header[3] & 0x10]  # only packets with a payload count
            return any((counter - counters[0] - count) % 16 for count, counter in enumerate(counters))
    return True


def is_cut_short(form: str, source: Source, stream: av.VideoStream) -> bool:
    """Whether the container's own structure says that there should be more."""
    size, read_at = source.size, source.read_at
    match form:
        case "mov":
            entries = stream.index_entries
            return (len(entries) > 0 and entries[-1].pos + entries[-1].size > size) or _fragments_break_off(source)
        case "avi":  # above 1 GB, a chain of RIFF chunks
            end = 0
            while (header := read_at(end, 8))[:4] == b"RIFF":
                end += 8 + int.from_bytes(header[4:], "little")
            return end > size + 1
        case "mpegts":
            tail = read_at(size - 408, 408)
            whole = (tail[at - length] == tail[at - 2 * length] == _TS_SYNC for length, at in _TS_LAYOUTS)
            return bool(tail) and not any(whole)
        case "flv":  # each tag is followed by its own length
            length = int.from_bytes(read_at(size - 4, 4))
            return int.from_bytes(read_at(size - 3 - length, 3)) + 11 != length
        case "asf":  # the File Properties object holds the file's size, unless it is flagged as a broadcast
            properties = read_at(0, 4096).partition(b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11")[2]
            return (
                len(properties) > 80 and not properties[80] & 1 and int.from_bytes(properties[32:40], "little") > size
            )
        case "mxf":  # the header partition points to the footer
            header = read_at(0, 64)
            at = 17 + (header[16] & 0x7F if header[16] & 0x80 else 0) + 24
            return header[:4] == b"\x06\x0e\x2b\x34" and int.from_bytes(header[at : at + 8]) >= size
        case "gif":
            return not read_at(max(size - 64, 0), 64).rstrip(b"\0\r\n").endswith(b";")
    return False


def _fragments_break_off(source: Source) -> bool:
    """A fragmented MP4 is a chain of boxes, and the demuxer stops where the chain does."""
    boxes = list(top_boxes(source))
    return any(kind == b"moof" for kind, _ in boxes) and not 0 <= source.size - boxes[-1][1] < 8


def lacks_its_end(source: Source) -> bool:
    """Whether an MP4's boxes run past the end of the file, or stop with no index among them."""
    boxes = list(top_boxes(source))
    return bool(boxes) and (boxes[-1][1] > source.size or all(kind != b"moov" for kind, _ in boxes))


def top_boxes(source: Source) -> Iterator[tuple[bytes, int]]:
    """The type and the end of each outermost box of an MP4 or a HEIF, for as long as they make sense."""
    at = 0
    while len(header := source.read_at(at, 16)) >= 8 and header[4:8].isalnum():
        length = int.from_bytes(header[:4]) or source.size - at
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:
            return
        yield header[4:8], (at := at + length)
