"""Videos to time, made from the labelled clips."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

SAMPLES = Path(__file__).parents[2] / "samples"
SITCOM, FPS = "sitcom_table_cuts_720p.mp4", 25
ENCODERS = {
    "H.264": ("libx264", {"preset": "veryfast"}),
    "HEVC": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none"}),
    "AV1": ("libsvtav1", {"preset": "11"}),
    "MPEG-2": ("mpeg2video", {"b": "8M"}),
}


def encode(
    path: Path, frames: Iterable[np.ndarray | av.VideoFrame], size: tuple[int, int], codec: str, **options: str
) -> Path:
    """By default with a keyframe every 2 s."""
    name, defaults = ENCODERS[codec]
    with av.open(path, "w") as container:
        stream: Any = container.add_stream(name, rate=FPS, options=defaults | {"g": str(2 * FPS)} | options)
        stream.width, stream.height = size
        for number, given in enumerate(frames):
            frame = given if isinstance(given, av.VideoFrame) else av.VideoFrame.from_ndarray(given)
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, FPS), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def looped(clip: Path, laps: int, path: Path) -> Path:
    with av.open(clip) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        length = sum(packet.duration or 0 for packet in packets)
        for lap in range(laps):
            for original in packets:
                packet = av.Packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
                packet.pts, packet.dts = (original.pts or 0) + lap * length, (original.dts or 0) + lap * length
                packet.duration = original.duration
                target.mux(packet)
    return path
