"""A video encoded again frame by frame, with its timing, geometry and colour tags, and its sound copied.

Nothing else is carried over: no other picture stream, no subtitles or data, and no tag but timecode and language.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from faceparse.media.errors import MediaError
from faceparse.media.planes import crop_shares, cropped, is_full_range
from faceparse.media.source import Source
from faceparse.media.video.container import Video, open_container
from faceparse.media.video.decoder import is_field
from faceparse.media.video.reader import Frame, VideoReader

_X265 = {"crf": "20", "preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"}
_VPX = {"crf": "22", "deadline": "realtime", "cpu-used": "7"}
# Encoders that take any timestamps, by the decoder's name. Other codecs are written by the encoder of their own name.
_ENCODERS = {
    "h264": ("libx264", {"crf": "19", "preset": "superfast"}),
    "hevc": ("libx265", _X265),
    "vp8": ("libvpx", _VPX | {"b": "50M"}),
    "vp9": ("libvpx-vp9", _VPX | {"b": "0"}),
    "libdav1d": ("libsvtav1", {"crf": "26", "preset": "11", "svtav1-params": "lp=1"}),
    "prores": ("prores_aw", {}),
    "ffv1": ("ffv1", {}),
}
_PRORES = {"apco": "0", "apcs": "1", "apcn": "2", "apch": "3", "ap4h": "4", "ap4x": "5"}
_MUXERS = {"jpeg_pipe": "mjpeg", "mpegvideo": "mpeg2video"}
_BY_SUFFIX = {".mov": "mov", ".qt": "mov", ".3gp": "3gp", ".3g2": "3g2", ".webm": "webm", ".vob": "vob"}
_PLANAR = re.compile(r"(yuv[aj]?4\d\dp|gray|gbra?p)(\d+le)?")
_TAGS = ("colorspace", "color_primaries", "color_trc")
_SPLICE_S, _MOST_REORDERED_S = 10.0, 86_400

Plane = tuple[np.ndarray, int]  # with its value for black
Alter = Callable[[Frame, Callable[[], list[Plane]]], None]  # it asks for the planes only if it means to change them


class Format(NamedTuple):
    muxer: str
    encoder: str
    options: dict[str, str]
    suffix: str = ""  # to add to the file's name
    note: str | None = None


class Rewrite:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._video = file, Video(file)
        with self._video.container:
            self._facts, self._stream = self._video.facts, self._video.stream
            self._decoder, self._tag, self._demuxer = (
                self._video.context.name,
                self._video.context.codec_tag,
                self._video.format,
            )
            self._tick, self._field_order = self._stream.time_base, self._video.context.field_order
            self._first = first = next(iter(reader := VideoReader(file)))
            assert first.stored
            self._crop, self._fields = crop_shares(first.stored, self._video), is_field(first.stored, self._video)
        self._aspect, stored = Fraction(reader.facts["pixel_aspect"]).limit_denominator(1000), first.stored
        left, right, top, bottom = self._crop
        self._size = (
            round(stored.width * (1 - left - right)),
            round(stored.height * (1 - top - bottom)) * (1 + self._fields),
        )
        self._pixels, rgb = stored.format.name, stored.format.is_rgb or stored.format.has_palette
        deep = max(component.bits for component in stored.format.components) > 8
        self._worked = (
            self._pixels if _PLANAR.fullmatch(self._pixels) else ("gbrp" if rgb else "yuv444p") + "16le" * deep
        )
        self.format = self._choose(PurePath(name).suffix.lower())

    def _choose(self, suffix: str) -> Format:
        """The first format that takes the first frame and the sound."""
        muxer = _MUXERS.get(self._demuxer, self._demuxer)
        if muxer in ("mov", "matroska", "mpeg"):
            muxer = _BY_SUFFIX.get(suffix, "mp4" if muxer == "mov" else muxer)
        encoder, options = _ENCODERS.get(
            self._decoder, (self._decoder, {"flags": "+qscale", "global_quality": "236", "qmax": "3"})
        )
        options = options | ({"profile": _PRORES.get(self._tag, "3")} if self._decoder == "prores" else {})
        why = "since its own format cannot be written"
        choices = [Format(muxer, encoder, options), *[Format("mov", encoder, options)] * (muxer == "mp4")]
        choices += [Format(muxer, *_ENCODERS["h264"], note=f"written in H.264, {why}")] * (
            muxer in ("mp4", "mov", "3gp", "flv", "matroska")
        )
        choices += [
            Format("matroska", *_ENCODERS[codec], ".mkv", f"written as {name} in Matroska, {why}")
            for codec, name in (("h264", "H.264"), ("ffv1", "FFV1"))
        ]
        for choice in choices:
            with suppress(av.FFmpegError, ValueError):
                self._write(io.BytesIO(), choice, iter([self._first]), lambda *_: None)
                return choice._replace(note=choice.note or ("written without interlacing" if self._fields else None))
        raise MediaError("its sound cannot be copied into any format")

    def write(self, output: BinaryIO, alter: Alter) -> int:
        """Returns the number of frames."""
        reader = VideoReader(self._file)
        try:
            self._write(output, self.format, iter(reader), alter, lambda: reader.end_s)
        except av.error.MemoryError:
            raise
        except av.FFmpegError as error:
            raise MediaError(f"cannot be written again: {error.strerror}") from error
        if reader.damage:
            raise MediaError(reader.damage)
        return reader.count

    def _add_video(self, container: Any, form: Format) -> Any:
        stored, rate = (
            self._first.stored,
            Fraction(self._facts["frame_rate"] / (1 + self._fields) or 25).limit_denominator(1001),
        )
        assert stored
        interlaced = stored.interlaced_frame and not self._fields and not any(self._crop)
        flags = form.options.get("flags", "") + "+ildct+ilme" * (
            interlaced and form.encoder not in ("dvvideo", "mjpeg")
        )
        stream = container.add_stream(
            form.encoder, min(rate, 240), options=form.options | ({"flags": flags} if flags else {})
        )
        context, known = stream.codec_context, [each.name for each in stream.codec_context.codec.video_formats or ()]
        context.width, context.height = self._size
        context.pix_fmt = (
            self._pixels
            if not known or self._pixels in known
            else av.codec.find_best_pix_fmt_of_list(known, self._pixels)[0]
        )
        any_times = form.encoder in (name for name, _ in _ENCODERS.values()) and form.muxer not in ("avi", "mxf")
        context.time_base, context.thread_count = (
            self._tick if any_times or (form.encoder == "mjpeg" and form.muxer == "mov") else 1 / rate,
            1,
        )
        context.sample_aspect_ratio, context.color_range = (
            self._aspect,
            ColorRange.JPEG if is_full_range(stored) else stored.color_range,
        )
        for tag in _TAGS:
            setattr(context, tag, getattr(stored, tag))
        if interlaced and self._field_order > 1:
            context.field_order = self._field_order
        if form.encoder == "libx265" and form.muxer in ("mp4", "mov"):
            context.codec_tag = "hvc1"  # the only one that Apple's players take
        if (matrix := stored.side_data.get("DISPLAYMATRIX")) is not None:
            stream.set_display_matrix(np.frombuffer(matrix, np.int32).tolist())
        if self._facts["timecode"]:
            container.metadata["timecode"] = self._facts["timecode"]
        return stream

    def _write(
        self, output: BinaryIO, form: Format, frames: Iterator[Frame], alter: Alter, end_s: Callable[[], float] = float
    ) -> None:
        with (
            open_container(Source(self._file), thorough=True) as original,
            av.open(output, "w", form.muxer) as container,
        ):
            video, copies = self._add_video(container, form), {}
            for stream in original.streams.audio:
                copies[stream.index] = copy = container.add_stream_from_template(stream, opaque=True)
                copy.metadata.update({key: value for key, value in stream.metadata.items() if key == "language"})
            container.start_encoding()
            tick, latest = video.codec_context.time_base, -1
            sound = _sound(original, copies, round(self._first.time_s / tick) * tick - self._first.time_s)
            waiting, durations = next(sound, None), dict[int, int]()

            def mux(packets: list[av.Packet]) -> None:
                for packet in packets:
                    packet.duration = durations.pop(packet.pts or 0, 0) or packet.duration
                    if not 0 <= ((packet.pts or 0) - (packet.dts or 0)) * tick < _MOST_REORDERED_S:
                        packet.dts = packet.pts  # x265 leaves it undefined in a stream of one or two frames
                    container.mux(packet)

            for frame in frames:
                made = self._altered(frame, alter)
                pts = max(round(frame.time_s / tick), latest + 1) if frame.index else round(frame.time_s / tick)
                if latest in durations:
                    durations[latest] = pts - latest
                made.pts, made.time_base, made.pict_type, latest = pts, tick, PictureType.NONE, pts
                durations[pts] = max(round((end_s() - frame.time_s) / tick), 0)
                mux(video.encode(made))
                while waiting and waiting[0] <= frame.time_s:
                    container.mux(waiting[1])
                    waiting = next(sound, None)
            mux(video.encode())
            while waiting and end_s():
                container.mux(waiting[1])
                waiting = next(sound, None)

    def _altered(self, frame: Frame, alter: Alter) -> av.VideoFrame:
        made, first = frame.stored, self._first.stored
        assert made and first
        if self._fields or (made.width, made.height) != (first.width, first.height):
            made = self._from_picture(frame)
        elif any(self._crop):
            whole, made = made.reformat(format=self._worked), av.VideoFrame(*self._size, self._worked)
            for (target, _), (plane, _) in zip(_planes(made), _planes(whole), strict=True):
                kept = cropped(plane, self._crop)
                target[:] = cv2.copyMakeBorder(kept, 0, 1, 0, 1, cv2.BORDER_REPLICATE)[: len(target), : target.shape[1]]
            made.color_range = whole.color_range

        def planes() -> list[Plane]:
            nonlocal made
            assert made
            made = made if _PLANAR.fullmatch(made.format.name) else made.reformat(format=self._worked)
            made.make_writable()  # the decoder still needs its own
            return _planes(made)

        alter(frame, planes)
        return made

    def _from_picture(self, frame: Frame) -> av.VideoFrame:
        """For a frame that had to be stretched, or fitted into the first one's shape."""
        made = av.VideoFrame(*self._size, "yuv420p")
        for (target, _), plane, used in zip(_planes(made), frame.picture.planes, frame.picture.columns, strict=True):
            target[:] = cv2.resize(plane[:, :used], target.shape[::-1])
        made.color_range = ColorRange.JPEG if frame.picture.full_range else ColorRange.MPEG
        return made


def _planes(frame: av.VideoFrame) -> list[Plane]:
    """Views of a planar frame's colour planes."""
    bits = frame.format.components[0].bits
    kind = np.dtype(np.uint16 if bits > 8 else np.uint8)
    blacks = (0, 0, 0) if frame.format.is_rgb else (0 if is_full_range(frame) else 16, 128, 128)
    return [
        (np.ndarray((plane.height, plane.line_size // kind.itemsize), kind, plane)[:, : plane.width], black << bits - 8)  # type: ignore[arg-type]
        for plane, black in zip(frame.planes, blacks, strict=False)
    ]


def _sound(original: Any, copies: dict[int, Any], delay_s: float) -> Iterator[tuple[float, av.Packet]]:
    """Packets for the copies, with their times. Where recordings were spliced, time runs on, as the picture's does.

    `delay_s` is how far the picture was moved to fit its encoder's clock.
    """
    shifts, ends = {index: round(delay_s / original.streams[index].time_base) for index in copies}, dict[int, int]()
    for packet in original.demux(*original.streams.audio) if copies else ():
        if packet.size:
            index, tick = packet.stream.index, packet.time_base
            time = ends.get(index, 0) if packet.pts is None else packet.pts + shifts[index]
            if index in ends and not -0.5 < (time - ends[index]) * tick < (
                _SPLICE_S if "mpeg" in original.format.name else np.inf
            ):
                shifts[index], time = shifts[index] + ends[index] - time, ends[index]
            packet.pts = packet.dts = time
            packet.stream, ends[index] = copies[index], time + (packet.duration or 0)
            yield float(time * tick), packet
