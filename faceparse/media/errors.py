"""What makes a file unreadable."""

import numpy as np

from faceparse.errors import FaceparseError

MAX_PIXELS = 256_000_000  # above 8K video (35 million) and a 200-megapixel photo
TOO_LARGE = f"the picture is above the limit of {MAX_PIXELS // 10**6} megapixels"


class MediaError(FaceparseError):
    """The file's content cannot be read as a picture. Trying again will not help."""


def check_memory(pixels: int) -> None:
    """Decoders report a failed allocation as bad data. Before believing that, see whether a picture would still fit."""
    np.empty(8 * min(pixels, MAX_PIXELS) + (16 << 20), np.uint8)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(TOO_LARGE)
