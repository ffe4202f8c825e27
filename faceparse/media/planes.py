"""Decoded frames as Pictures, without copying pixels where the decoder left 8-bit planar YUV."""

import re
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from faceparse.media.errors import check_size
from faceparse.media.tone import HDR_TRANSFERS, tone_map
from faceparse.media.video.container import Video
from faceparse.media.video.decoder import is_field
from faceparse.picture import BT601, BT709, BT2020, NO_COLOUR, Bytes, Picture

_BYTES, _WORDS = np.dtype(np.uint8), np.dtype(np.uint16)
_MATRICES = {1: BT709, 4: BT601, 5: BT601, 6: BT601, 7: BT709, 9: BT2020, 10: BT2020}  # by the code of ITU-T H.273
_PLANAR = re.compile(r"(?:yuv[aj]?4\d\dp|gray)(?:(\d+)le)?")


class PictureMaker:
    """Gives every frame of a stream one shown size: `size`, or else the first frame's."""

    def __init__(self, video: Video, size: tuple[int, int] | None) -> None:
        self.size = size
        self.pixel_aspect = 1.0
        self._video, self._context = video, video.context
        self._tagged_aspect = None if video.seeks_by_byte else video.stream.sample_aspect_ratio  # broadcasts switch
        self._reformatter = VideoReformatter()
        self._layout: tuple[int, int, str] | None = None
        self._turn = False, False, False

    def __call__(self, frame: av.VideoFrame) -> Picture:
        layout = frame.width, frame.height, frame.format.name
        if layout != self._layout or frame.key_frame:
            self._study(frame, layout)
        interlaced = frame.interlaced_frame and not self._field
        if not self._bits:
            frame = self._reformatter.reformat(frame, format="yuv420p", threads=1, **self._conversion)
        planes, columns = planes_of(frame, self._bits or 8)
        if any(self._crop):
            planes = [cropped(plane[:, :used], self._crop) for plane, used in zip(planes, columns, strict=True)]
            columns = [plane.shape[1] for plane in planes]
        if interlaced:  # one field, seen as rows twice as long
            planes = [plane[: len(plane) & ~1].reshape(len(plane) // 2 or 1, -1) for plane in planes]
        if self._bits > 8:
            planes = [_to_8_bits(plane[:, :used], self._bits) for plane, used in zip(planes, columns, strict=True)]
        if self._transfer in HDR_TRANSFERS:
            planes = tone_map(planes, self._transfer, self._range == ColorRange.JPEG)
        if self._bars != (0, 0):
            planes, columns = self._letterbox(planes, columns)
        full_range = self._range == ColorRange.JPEG
        return Picture(tuple(planes), tuple(columns), *self.size, full_range, *self._turn, matrix=self._matrix)  # type: ignore

    def _study(self, frame: av.VideoFrame, layout: tuple[int, int, str]) -> None:
        """Work out what holds until the next keyframe or change of layout."""
        if self._layout is None:
            self._turn = _turn(frame)
        self._layout = width, height, _ = layout
        self._bits = planar_bits(frame)
        self._range = ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG
        self._transfer = frame.color_trc
        self._field, self._crop = is_field(frame, self._video), crop_shares(frame, self._video)
        self._matrix, self._conversion = (
            _matrix(frame, self._video.is_still),
            dict[str, Any]({"dst_color_range": self._range}),
        )
        if frame.format.is_rgb or frame.format.has_palette:
            self._matrix, self._conversion["dst_colorspace"] = BT601, Colorspace.ITU601
        self.pixel_aspect = float(self._tagged_aspect or self._context.sample_aspect_ratio or 1)
        width = max(round(width * (1 - sum(self._crop[:2])) * self.pixel_aspect), 1)
        height = round(height * (1 - sum(self._crop[2:]))) * (1 + self._field)
        shown = (height, width) if self._turn[0] else (width, height)
        check_size(*shown)
        self.size = self.size or shown
        # A frame of another shape is fitted into the first one's, as a player does: bars, as shares of the planes.
        wider = shown[0] * self.size[1] / (shown[1] * self.size[0])
        bars = (0, 0) if abs(wider - 1) < 0.03 else (max(wider - 1, 0) / 2, max(1 / wider - 1, 0) / 2)
        check_size(round(frame.width * (1 + 2 * max(bars))), frame.height)
        self._bars = bars[::-1] if self._turn[0] else bars

    def _letterbox(self, planes: list[Bytes], columns: list[int]) -> tuple[list[Bytes], list[int]]:
        padded = []
        for plane, used, black in zip(planes, columns, (16, 128, 128), strict=True):
            above, beside = round(len(plane) * self._bars[0]), round(used * self._bars[1])
            padded.append(np.pad(plane[:, :used], ((above, above), (beside, beside)), constant_values=black))
        return padded, [plane.shape[1] for plane in padded]


def crop_shares(frame: av.VideoFrame, video: Video) -> tuple[float, ...]:
    """The container's crop, as shares of the frame's sides. One that would leave nothing is ignored."""
    left, right, top, bottom = video.crop
    if left + right >= frame.width or top + bottom >= frame.height:
        return 0, 0, 0, 0
    return left / frame.width, right / frame.width, top / frame.height, bottom / frame.height


def cropped(plane: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    if plane.shape == NO_COLOUR.shape:
        return plane
    left, right, top, bottom = (
        int(share * side + 1e-6) for share, side in zip(shares, np.repeat(plane.shape[::-1], 2), strict=True)
    )
    return np.ascontiguousarray(plane[top : len(plane) - bottom, left : plane.shape[1] - right])


def _matrix(frame: av.VideoFrame, is_still: bool) -> tuple[float, float]:
    """Untagged video is taken as players take it: BT.709 if it is larger than standard definition."""
    if frame.color_trc in HDR_TRANSFERS:  # which tone mapping leaves as BT.601
        return BT601
    high_definition = (frame.width >= 1280 or frame.height > 576) and not (is_still or is_full_range(frame))
    return _MATRICES.get(frame.colorspace, BT709 if high_definition else BT601)


def planar_bits(frame: av.VideoFrame) -> int:
    """The depth of a planar YUV or grey frame; 0 for any other."""
    planar = _PLANAR.fullmatch(frame.format.name)
    return int(planar[1] or 8) if planar and frame.planes[0].line_size > 0 else 0


def is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith(("yuvj", "gray"))


def planes_of(frame: av.VideoFrame, bits: int = 8) -> tuple[list[np.ndarray], list[int]]:
    """Y, Cb and Cr of a planar frame as views that keep it alive, and the columns in use."""
    kind = _WORDS if bits > 8 else _BYTES
    planes, columns = [], []
    for plane in frame.planes[:3]:
        planes.append(np.ndarray((plane.height, plane.line_size // kind.itemsize), kind, plane))  # type: ignore
        columns.append(plane.width)
    if len(planes) == 1:
        return planes + 2 * [np.full((2, 2), 1 << bits - 1, kind)], [*columns, 2, 2]
    return planes, columns


def _to_8_bits(plane: np.ndarray, bits: int) -> np.ndarray:
    return cv2.convertScaleAbs(plane, alpha=2.0 ** (8 - bits))


def _turn(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """(transposed, flip_x, flip_y) from the display matrix, which shows (x, y) at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
