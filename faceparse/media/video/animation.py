"""Animated WebP, the one moving format that FFmpeg cannot decode."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL import ImageSequence

from faceparse.media.source import Source
from faceparse.media.stills.pillow import open_image, picture_of
from faceparse.picture import Picture


def is_animated_webp(head: bytes) -> bool:
    return len(head) > 20 and head[8:16] == b"WEBPVP8X" and bool(head[20] & 2)


def webp_frames(file: BinaryIO) -> Iterator[tuple[Picture, float]]:
    """Each picture, and the seconds for which it shows. Browsers take no time at all as a tenth of a second."""
    with open_image(Source(file)) as image:
        for frame in ImageSequence.Iterator(image):
            yield picture_of(frame), frame.info["duration"] / 1000 or 0.1
