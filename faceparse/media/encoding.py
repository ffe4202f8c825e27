"""Write pictures and video that any browser shows."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from faceparse.faces import Bytes

STILL_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
VIDEO_CODECS = {
    ".mp4": ("libx264", {"crf": "20", "preset": "veryfast", "bf": "0"}),  # B-frames garble the length at a varying rate
    ".webm": ("libvpx-vp9", {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "7", "row-mt": "1"}),
}
_TICK = Fraction(1, 90_000)


def encode_still(rgb: Bytes, suffix: str, quality: int = 92) -> bytes:
    Image.fromarray(rgb).save(file := io.BytesIO(), STILL_FORMATS[suffix], quality=quality, optimize=rgb.size < 10**5)
    return file.getvalue()


def encode_video(frames: Iterable[tuple[Bytes, float]], path: Path, rate: float) -> int:
    """Writes RGB frames at their times in seconds, and returns how many. `rate` only guides the encoder."""
    codec, options = VIDEO_CODECS[path.suffix]
    count, latest = 0, -1
    streaming = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(f"file:{path}", "w", container_options=streaming) as container:
        stream = container.add_stream(codec, Fraction(rate).limit_denominator(1001), options=options)
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        for count, (rgb, time_s) in enumerate(frames, 1):
            if count == 1:  # 4:2:0 needs even sides
                context.height, context.width = (side + side % 2 for side in rgb.shape[:2])
                context.pix_fmt, context.time_base, context.thread_type = "yuv420p", _TICK, "AUTO"
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = latest = max(round(time_s / _TICK), latest + 90 * (count > 1))
            frame.time_base = _TICK
            _mux(container, stream.encode(frame), rate)
        if count:
            _mux(container, stream.encode(), rate)
    return count


def _mux(container: av.container.OutputContainer, packets: list[av.Packet], rate: float) -> None:
    for packet in packets:
        packet.duration = packet.duration or round(1 / rate / _TICK)  # or the last frame would show for no time
        container.mux(packet)
