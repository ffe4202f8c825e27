"""JPEG XL, Cineon, Photoshop files and the kinds of TIFF that Pillow lacks, through OpenImageIO."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
from PIL import Image

from faceparse.media.errors import MediaError, check_memory, check_size
from faceparse.media.source import Source
from faceparse.media.stills.pillow import picture_of
from faceparse.picture import Picture

_FORMATS = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": ("JPEG XL", ".jxl"),
    rb"\x80\x2a\x5f\xd7|\xd7\x5f\x2a\x80": ("Cineon", ".cin"),
    rb"8BPS": ("Photoshop", ".psd"),
    rb"II[*+]\0|MM\0[*+]": ("TIFF", ".tif"),
}
# Cineon holds the film's density: code 95 of 1,023 is black, 685 is white, and 300 codes are a factor of ten.
_LIGHT = 10 ** ((np.arange(1024) - 685) / 300)
_FROM_DENSITY = (255 * ((_LIGHT - _LIGHT[95]) / (1 - _LIGHT[95])).clip(0, 1) ** (1 / 2.2)).round().astype(np.uint8)


def format_of(source: Source) -> tuple[str, str] | None:
    """Its name and suffix."""
    return next((named for start, named in _FORMATS.items() if re.match(start, source.read_at(0, 8))), None)


@contextmanager
def opened(source: Source, name: str, suffix: str) -> Iterator[Any]:
    """The library reads only from paths."""
    import OpenImageIO

    OpenImageIO.attribute("threads", 1)
    with tempfile.NamedTemporaryFile(suffix=suffix) as copy:
        source.seek(0)
        shutil.copyfileobj(source, copy)  # type: ignore[misc]
        copy.flush()
        (config := OpenImageIO.ImageSpec()).attribute("oiio:UnassociatedAlpha", 1)
        if not (file := OpenImageIO.ImageInput.open(copy.name, config)):
            OpenImageIO.geterror()
            raise MediaError(f"not a readable image ({name})")
        try:
            yield file
        finally:
            file.close()


def page_specs(file: Any, name: str) -> Iterator[tuple[int, Any]]:
    """Each page's place and description. A TIFF's reduced copies are not pages, nor are a PSD's layers."""
    for at in count() if name == "TIFF" else [0]:
        if not file.seek_subimage(at, 0):
            return
        if not (spec := file.spec()).get("tiff:subfiletype", 0) & 5 or not at:
            check_size(spec.width, spec.height)
            yield at, spec


def read_pages(source: Source, name: str, suffix: str) -> Iterator[Picture]:
    with opened(source, name, suffix) as file:
        for at, spec in page_specs(file, name):
            yield _picture(file, at, spec, name)


def _picture(file: Any, at: int, spec: Any, name: str) -> Picture:
    colours = 3 if spec.nchannels >= 3 else 1
    # A PSD's merged picture has its ground painted in already, and its next channel is often a saved selection.
    channels = colours + (spec.alpha_channel == colours and name != "Photoshop")
    if (pixels := file.read_image(at, 0, 0, channels, "uint16" if name == "Cineon" else "uint8")) is None:
        file.geterror()
        check_memory(spec.width * spec.height)
        raise MediaError(f"damaged image ({name})")
    pixels = _FROM_DENSITY[pixels >> 6] if name == "Cineon" else pixels
    picture = picture_of(Image.fromarray(pixels[..., 0] if channels == 1 else pixels))
    return picture.shown(spec.width, spec.height, spec.get("Orientation", 1))
