"""Stills through Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np
from PIL import AvifImagePlugin, ExifTags, Image

from faceparse.media.errors import MAX_PIXELS, TOO_LARGE, MediaError, check_memory, check_size
from faceparse.media.source import Source
from faceparse.picture import NO_COLOUR, Picture

# TGA has no signature, so it is tried last.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "TGA")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_WHITE_IS_ZERO = 0

# Pillow refuses twice its setting, which as it comes is less than a 200-megapixel photo, and warns from there on.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
AvifImagePlugin.DEFAULT_MAX_THREADS = 1


class UnknownImageError(MediaError):
    """Pillow does not know the format."""


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif()[ExifTags.Base.Orientation])
    except Exception:  # no tag, or tags too broken to read: viewers show the picture as it is stored
        return 1


@contextmanager
def open_image(source: Source) -> Iterator[Image.Image]:
    """Reads the header only. Whatever Pillow raises about the content, then or in the body, becomes a MediaError."""
    if not source.size:
        raise MediaError("the file is empty")
    formats, pixels = (*_FORMATS, heif_format()) if source.read_at(8, 4) in _HEIF_BRANDS else _FORMATS, 0
    with source.reading():
        try:
            source.seek(0)
            image = Image.open(source, formats=formats)  # type: ignore[arg-type]
            check_size(*image.size)
            pixels = image.width * image.height
            yield image
        except (MediaError, MemoryError):
            raise
        except Image.DecompressionBombError as error:
            raise MediaError(TOO_LARGE) from error
        except Image.UnidentifiedImageError as error:
            raise UnknownImageError("not a readable image") from error
        except Exception as error:
            check_memory(pixels)
            raise MediaError(f"damaged image: {error}") from error


@cache
def heif_format() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    return "HEIF"


def is_transparent(image: Image.Image) -> bool:
    """Many programs leave a TGA's fourth channel blank."""
    if not image.has_transparency_data:
        return False
    return image.format != "TGA" or image.convert("RGBA").getchannel("A").getbbox() is not None


def picture_of(image: Image.Image, shrink: int = 1) -> Picture:
    if image.mode == "F" or image.mode.startswith("I"):
        negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        image = _stretched(image, negative)
    elif is_transparent(image):  # what is invisible must stay so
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


def _stretched(image: Image.Image, negative: bool) -> Image.Image:
    """Deep grey in 8 bits. Scanners and cameras often fill only 10 or 12 of the 16, so the highest value is the end."""
    values = np.asarray(image)
    values = np.nan_to_num(values, posinf=0).clip(0).astype(values.dtype.newbyteorder("="), copy=False)
    grey = cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1))
    return Image.fromarray(~grey if negative else grey)
