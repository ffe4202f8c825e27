"""Photos and other single pictures."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import BinaryIO

import av
import cv2
import numpy as np
from PIL import AvifImagePlugin, ExifTags, Image

from faceparse.media.container import Video
from faceparse.media.decoding import first_frame
from faceparse.media.errors import MAX_PIXELS, TOO_LARGE, MediaError, check_size
from faceparse.media.heic import read_heic
from faceparse.media.planes import NO_COLOUR, PictureMaker, is_full_range, planar_bits, planes_of
from faceparse.media.source import Source
from faceparse.picture import Picture

LeastScale = Callable[[int, int], float]
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "PSD")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_LIBJPEG_SHRINK = 4
# EXIF orientation: transposed, flip_x, flip_y
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}

# Pillow refuses twice its setting, which as it comes is less than a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
AvifImagePlugin.DEFAULT_MAX_THREADS = 1


class UnknownImageError(MediaError):
    """Pillow does not know the format."""


def read_still(file: BinaryIO, least_scale: LeastScale | None = None) -> Picture:
    """`least_scale(width, height)` says how far the planes may be shrunk; the Picture's size is the full one."""
    try:
        return _read_with_pillow(Source(file), least_scale)
    except UnknownImageError:
        with suppress(MediaError):  # film scans and the like: DPX, OpenEXR, 12-bit JPEG
            video = Video(file)
            with video.container, video.source.reading():
                if video.is_still and (frame := first_frame(video)):
                    return PictureMaker(video, None)(frame)
        raise


def _read_with_pillow(source: Source, least_scale: LeastScale | None) -> Picture:
    with open_image(source) as image:
        shrink = max(int(1 / least_scale(*image.size)), 1) if least_scale else 1
        if image.format == "HEIF" and not image.has_transparency_data:
            quick = read_heic(source, "none" if shrink > 1 else "all")
            if quick and (quick.width, quick.height) == image.size:  # or else it is cropped
                return quick
        if image.format in ("JPEG", "MPO"):
            width, height = image.size
            picture = _read_jpeg(source, image, shrink)
        else:
            image.load()  # TIFF turns itself upright here
            width, height = image.size
            picture = picture_of(image, shrink)
        transposed, flip_x, flip_y = turn = _turn(image)
    if any(turn) or picture.width != width:
        picture.exact_rgb = None
    picture.width, picture.height = (height, width) if transposed else (width, height)
    picture.transposed, picture.flip_x, picture.flip_y = transposed, flip_x, flip_y
    return picture


def _read_jpeg(source: Source, image: Image.Image, shrink: int) -> Picture:
    """FFmpeg hands over the planes as they are stored, which beats libjpeg until that can leave most of them out."""
    if image.mode != "CMYK" and (shrink < _LIBJPEG_SHRINK or image.info.get("progressive")):
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count, decoder.options = 1, {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        with suppress(av.FFmpegError):  # libjpeg reads more variants, and says what is wrong with the rest
            for frame in decoder.decode(av.Packet(source.read_at(0, source.size))):
                if planar_bits(frame) == 8 and len(frame.planes) < 4 and (frame.width, frame.height) == image.size:
                    return Picture(*map(tuple, planes_of(frame)), *image.size, is_full_range(frame))  # type: ignore
    image.draft(None, (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    return picture_of(image)


def _turn(image: Image.Image) -> tuple[bool, ...]:
    try:
        return tuple(map(bool, _TURNS[image.getexif()[ExifTags.Base.Orientation]]))
    except Exception:  # no tag, or tags too broken to read: viewers show the picture as it is stored
        return False, False, False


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
        except Image.DecompressionBombError as error:
            raise MediaError(TOO_LARGE) from error
        except Image.UnidentifiedImageError as error:
            raise UnknownImageError("not a readable image") from error
        except Exception as error:
            raise MediaError(f"damaged image: {error}") from error


@cache
def _heif() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    return "HEIF"


def picture_of(image: Image.Image, shrink: int = 1) -> Picture:
    if image.mode == "F" or image.mode.startswith("I"):
        image = _stretched(image)
    elif image.has_transparency_data:  # what is invisible must stay so
        layer, image = image.convert("RGBA"), Image.new("RGB", image.size, "grey")
        image.paste(layer, mask=layer)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if shrink > 1:
        image = image.reduce(shrink)
    width, height = image.size
    if image.mode == "L":
        return Picture((np.array(image), NO_COLOUR, NO_COLOUR), (width, 2, 2), width, height)
    return Picture.from_rgb(np.asarray(image))


def _stretched(image: Image.Image) -> Image.Image:
    """Deep grey in 8 bits. Scanners and cameras often fill only 10 or 12 of the 16, so the brightest pixel is white."""
    values = np.asarray(image)
    values = np.nan_to_num(values, posinf=0).clip(0).astype(values.dtype.newbyteorder("="), copy=False)
    return Image.fromarray(cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1)))
