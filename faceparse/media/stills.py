"""Photos and other single pictures."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from faceparse.faces import Bytes
from faceparse.media.errors import MediaError, check_size
from faceparse.media.planes import NO_COLOUR
from faceparse.media.source import Source
from faceparse.picture import Picture

LeastScale = Callable[[int, int], float]
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "PSD")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# EXIF orientation: transposed, flip_x, flip_y
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}

Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below a 200-megapixel photo; `check_size` stands in for it


def read_still(file: BinaryIO, least_scale: LeastScale | None = None) -> Picture:
    """`least_scale(width, height)` says how far the planes may be shrunk; the Picture's size is the full one."""
    with open_image(Source(file)) as image:
        width, height = image.size
        if image.format in ("JPEG", "MPO"):
            scale = least_scale(width, height) if least_scale else 1
            image.draft("YCbCr", (max(round(width * scale), 1), max(round(height * scale), 1)))
            image.load()
        else:
            image.load()  # TIFF turns itself upright here
            width, height = image.size
        transposed, flip_x, flip_y = map(bool, _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), (0, 0, 0)))
        if transposed:
            width, height = height, width
        picture = picture_of(image)
    exact = picture.exact_rgb if not (transposed or flip_x or flip_y) and picture.width == width else None
    return replace(
        picture, width=width, height=height, transposed=transposed, flip_x=flip_x, flip_y=flip_y, exact_rgb=exact
    )


@contextmanager
def open_image(source: Source) -> Iterator[Image.Image]:
    """Reads the header only. Whatever Pillow raises about the content, then or in the body, becomes a MediaError."""
    if not source.size:
        raise MediaError("the file is empty")
    formats = (*_FORMATS, _heif()) if source.read_at(8, 4) in _HEIF_BRANDS else _FORMATS
    with source.reading(), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(source, formats=formats)  # type: ignore[arg-type]
            check_size(*image.size)
            yield image
        except (MediaError, MemoryError):
            raise
        except Image.UnidentifiedImageError as error:
            raise MediaError("not a readable image") from error
        except Exception as error:
            raise MediaError(f"damaged image: {error}") from error


@cache
def _heif() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    return "HEIF"


def picture_of(image: Image.Image) -> Picture:
    width, height = image.size
    if image.mode == "YCbCr":
        return Picture(tuple(cv2.split(np.asarray(image))), (width, width, width), width, height)  # type: ignore
    if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
        return Picture((_grey(image), NO_COLOUR, NO_COLOUR), (width, 2, 2), width, height)
    return Picture.from_rgb(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))


def _grey(image: Image.Image) -> Bytes:
    if image.mode in ("1", "L"):
        return np.array(image.convert("L"))
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    return cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1))  # type: ignore[return-value]
