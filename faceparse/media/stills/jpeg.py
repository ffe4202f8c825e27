"""JPEG, by whichever decoder is faster at the size that is needed."""

import io
import platform
from contextlib import suppress

import av
from PIL import Image

from faceparse.media.errors import MAX_PIXELS
from faceparse.media.planes import is_full_range, planar_bits, planes_of
from faceparse.media.source import Source
from faceparse.media.stills.pillow import picture_of
from faceparse.picture import Picture

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
# Xvid's inverse DCT skips a block's empty rows, which saves a tenth of the time. Only x86 has it in SIMD.
_IDCT = "xvid" if platform.machine() == "x86_64" else "auto"
_OPTIONS = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS), "idct": _IDCT}


def read_jpeg(source: Source, image: Image.Image, shrink: int) -> tuple[Picture, str | None]:
    """The picture as stored, and its damage.

    FFmpeg hands over the planes as they are, which beats libjpeg unless that can decode at half the size or less.
    """
    if image.mode != "CMYK" and (shrink < 2 or image.info.get("progressive")):
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count, decoder.options = 1, dict(_OPTIONS)
        data = source.read_at(0, source.size)
        ends = (end := data.rfind(_END_OF_IMAGE)) >= 0 and data.find(_START_OF_SCAN, end) < 0
        with suppress(av.FFmpegError):  # libjpeg reads more variants, and says what is wrong with the rest
            for frame in decoder.decode(av.Packet(data)) if ends else ():
                if planar_bits(frame) == 8 and len(frame.planes) < 4 and (frame.width, frame.height) == image.size:
                    return Picture(*map(tuple, planes_of(frame)), *image.size, is_full_range(frame)), None  # type: ignore
    try:
        return _with_libjpeg(image, shrink), None
    except OSError as error:
        if "truncated" not in str(error):
            raise
    mended = Image.open(io.BytesIO(source.read_at(0, source.size) + _END_OF_IMAGE))  # libjpeg leaves the rest grey
    return _with_libjpeg(mended, shrink), "truncated: the end of the picture is missing"


def _with_libjpeg(image: Image.Image, shrink: int) -> Picture:
    image.draft(None, (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    return picture_of(image)
