"""Draw a row of the `faces` table on its picture."""

import colorsys
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from faceparse.picture import Bytes
from faceparse.tables.index import Row
from faceparse.vision.faces import COMPONENTS

Colour = tuple[int, int, int]
VISIBLE, HIDDEN = (255, 255, 255), (255, 40, 40)
_AXES = (255, 170, 0), (60, 220, 60), (70, 140, 255)  # to the subject's left, to the chin, out of the nose
_CHAINS = [range(17), range(17, 22), range(22, 27), range(27, 31), range(31, 36)]
_LOOPS = [range(36, 42), range(42, 48), range(48, 60), range(60, 68)]
_EDGES = np.array([edge for line in (*_CHAINS, *([*loop, loop[0]] for loop in _LOOPS)) for edge in pairwise(line)])
_NOSE_TIP = 30
_SHIFT = 4  # fractional bits of OpenCV's coordinates, so that slow motion does not judder


def track_colour(track_id: int | None) -> Colour:
    """Neighbouring ids differ most. Red is left to hidden components."""
    red, green, blue = colorsys.hsv_to_rgb(0.12 + ((track_id or 0) * 0.618 + 0.4) % 1 * 0.72, 0.7, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_face(rgb: Bytes, face: Row) -> None:
    x, y, width, height = face["x"], face["y"], face["width"], face["height"]
    colour, stroke = track_colour(face["track_id"]), max(round(height / 160), 1)
    box = np.array([[(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]])
    _lines(rgb, box, colour, max(stroke, round(min(rgb.shape[:2]) / 400), 2))

    points = np.column_stack([face["landmarks_x"], face["landmarks_y"]])
    known, hidden = ~np.isnan(points[:, 0]), np.zeros(len(points), bool)
    for name, members in COMPONENTS.items():
        hidden[list(members)] = face["visibility"][name] < 0.5
    edges = _EDGES[known[_EDGES].all(axis=1)]
    covered = hidden[edges].all(axis=1)
    for shown, lines, shade in (~hidden, edges[~covered], VISIBLE), (hidden, edges[covered], HIDDEN):
        _lines(rgb, points[lines], shade, stroke)
        if height >= 100:
            _lines(rgb, points[shown & known, None].repeat(2, axis=1), shade, 2 * stroke + 1)

    origin = points[_NOSE_TIP] if known[_NOSE_TIP] else np.array([x + width / 2, y + height / 2])
    for axis, shade in zip(pose_axes(face["yaw_deg"], face["pitch_deg"], face["roll_deg"]), _AXES, strict=True):
        _lines(rgb, np.array([[origin, origin + 0.4 * height * axis]]), shade, stroke + (height >= 100))
    if labels := [str(label) for label in (face["track_id"], face.get("person")) if label is not None]:
        _label(rgb, ": ".join(labels), round(x), round(y), colour)


def pose_axes(yaw_deg: float, pitch_deg: float | None, roll_deg: float | None) -> np.ndarray:
    """(3, 2): the head's axes projected on the picture, whose y runs down. An unknown angle counts as 0."""
    angles = np.radians([angle or 0.0 for angle in (yaw_deg, pitch_deg, roll_deg)])
    (sin_y, sin_p, sin_r), (cos_y, cos_p, cos_r) = np.sin(angles), np.cos(angles)
    return np.array(
        [
            [cos_y * cos_r, cos_p * sin_r + cos_r * sin_p * sin_y],
            [-cos_y * sin_r, cos_p * cos_r - sin_r * sin_p * sin_y],
            [sin_y, -cos_y * sin_p],
        ]
    )


def _lines(rgb: Bytes, lines: np.ndarray, colour: Colour, stroke: int) -> None:
    fixed = np.round(lines * (1 << _SHIFT)).astype(np.int32)
    cv2.polylines(rgb, list(fixed), False, colour, stroke, cv2.LINE_AA, _SHIFT)


def _label(rgb: Bytes, text: str, x: int, y: int, colour: Colour) -> None:
    tag = _tag(text, max(round(min(rgb.shape[:2]) / 40), 13), colour)
    x, y = min(max(x, 0), max(rgb.shape[1] - tag.shape[1], 0)), max(y - len(tag), 0)
    room = rgb[y : y + len(tag), x : x + tag.shape[1]]
    room[:] = tag[: len(room), : room.shape[1]]


@lru_cache(maxsize=256)
def _tag(text: str, size: int, colour: Colour) -> Bytes:
    """Pillow's own font has little beyond ASCII, so DejaVu is used where the system has it."""
    try:
        font: ImageFont.FreeTypeFont | ImageFont.ImageFont = ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        font = ImageFont.load_default(size)
    text = " ".join(text.split())[:60]
    image = Image.new("RGB", (round(font.getlength(text)) + size // 2, round(1.35 * size)), colour)
    ImageDraw.Draw(image).text((size // 4, size // 16), text, "black", font)
    return np.asarray(image)
