"""Write pictures and video that any browser shows."""

import io
from contextlib import suppress
from fractions import Fraction
from types import TracebackType
from typing import Any, BinaryIO

import av
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from faceparse.media.sound import RATE, Sound
from faceparse.picture import Bytes

STILL_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
VIDEO_CODECS = {
    ".mp4": ("libx264", {"crf": "20", "preset": "veryfast", "bf": "0"}),  # B-frames garble the length at a varying rate
    ".webm": ("libvpx-vp9", {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "7", "row-mt": "1"}),
}
_TICK = Fraction(1, 90_000)
_BT709 = 1  # its code in ITU-T H.273


def encode_still(rgb: Bytes, suffix: str, quality: int = 92, comment: str = "") -> bytes:
    options: dict[str, Any] = {"quality": quality, "optimize": rgb.size < 10**5}
    if comment:
        (text := PngInfo()).add_text("Comment", comment)
        options |= {"comment": comment, "pnginfo": text, "xmp": f"<!-- {comment} -->".encode() * (suffix == ".webp")}
    Image.fromarray(rgb).save(file := io.BytesIO(), STILL_FORMATS[suffix], **options)
    return file.getvalue()


class VideoEncoder:
    """Takes RGB frames at their times in seconds. `rate` only guides the encoder; `threads` 0 is one for each core."""

    def __init__(
        self,
        target: BinaryIO | str,
        suffix: str,
        rate: float,
        comment: str = "",
        sound: Sound | None = None,
        threads: int = 1,
    ) -> None:
        codec, options = VIDEO_CODECS[suffix]
        # Moving an MP4's index to its front, for streaming, takes a path.
        streaming = {"movflags": "faststart"} if suffix == ".mp4" and isinstance(target, str) else {}
        self._container = av.open(
            f"file:{target}" if isinstance(target, str) else target, "w", suffix[1:], container_options=streaming
        )
        self._container.metadata.update({"comment": comment} if comment else {})
        self._video: Any = self._container.add_stream(codec, Fraction(rate).limit_denominator(1001), options=options)
        self._video.codec_context.thread_count, self._video.codec_context.thread_type = threads, "AUTO"
        self._sound = sound if sound and sound.stream else None
        self._audio: Any = self._container.add_stream("aac", RATE, layout=self._sound.layout) if self._sound else None
        self._reformatter, self._duration = VideoReformatter(), round(1 / rate / _TICK)
        self.count = self._samples = 0
        self._latest = -90

    def add(self, rgb: Bytes, time_s: float) -> None:
        context = self._video.codec_context
        if not self.count:  # 4:2:0 needs even sides
            context.height, context.width = (side + side % 2 for side in rgb.shape[:2])
            context.pix_fmt, context.time_base, context.color_range = "yuv420p", _TICK, ColorRange.MPEG
            context.colorspace = context.color_primaries = context.color_trc = _BT709
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(rgb, "rgb24"),
            context.width,
            context.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts = self._latest = max(round(time_s / _TICK), self._latest + 90)
        frame.time_base, self.count = _TICK, self.count + 1
        self._mux(self._video.encode(frame))
        self._add_sound(time_s)

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = packet.duration or self._duration  # or the last frame would show for no time
            self._container.mux(packet)

    def _add_sound(self, until_s: float) -> None:
        while self._sound and (count := min(round(until_s * RATE) - self._samples, RATE)) > 0:
            frame = av.AudioFrame.from_ndarray(self._sound.take(count), "fltp", self._sound.layout)
            frame.sample_rate, frame.pts, self._samples = RATE, self._samples, self._samples + count
            self._container.mux(self._audio.encode(frame))

    def __enter__(self) -> "VideoEncoder":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if error or not self.count:
            with suppress(Exception):
                self._container.close()
            return
        self._mux(self._video.encode())
        self._add_sound(float((self._latest + self._duration) * _TICK))
        if self._audio:
            self._container.mux(self._audio.encode())
        self._container.close()
