"""The pictures behind an index's rows. Every stage and command that needs pixels gets them here."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.media.errors import MediaError
from faceparse.media.stills.reader import LeastScale, read_pages
from faceparse.media.video.player import SAME_TIME_S, Player
from faceparse.picture import Bytes, Picture
from faceparse.storage.locations import open_source, stat
from faceparse.wording import cause

Row = dict[str, Any]
Moment = tuple[int, float]  # a frame's number and time, as in the index


@contextmanager
def opening(file: Row) -> Iterator[BinaryIO]:
    """The source of a row of `files`, if it is still what was indexed."""
    source = file["source"]
    try:
        if stat(source).version != (file["size_bytes"], file["stamp"]):
            raise FaceparseError(f"{source} has changed since it was indexed: index it again")
        with open_source(source) as opened:
            yield opened
    except FileNotFoundError as error:
        raise FaceparseError(f"{source} has been moved or deleted since it was indexed") from error
    except (OSError, MediaError) as error:
        raise FaceparseError(f"cannot read {source}: {cause(error)}") from error


def square_about(picture: Picture, box: Sequence[float], pixels: int, margin: float) -> Bytes:
    """RGB of the box, made square and grown all round by that share of its side."""
    x, y, width, height = box
    step = max(width, height, 1) * (1 + 2 * margin) / pixels
    left, top = (middle - step * (pixels - 1) / 2 for middle in (x + width / 2, y + height / 2))
    return picture.crop(np.array([[step, 0, left], [0, step, top]]), pixels, pixels)


def _as_indexed(picture: Picture, file: Row) -> Picture:
    if (picture.width, picture.height) != (file["width"], file["height"]):
        raise MediaError("an earlier release read it at another size: index it again with --refresh")
    return picture


def play(opened: BinaryIO, file: Row, start_s: float) -> Iterator[tuple[Picture, float]]:
    """Every picture of a video from that time on, with its time."""
    for picture, time_s in Player(opened, file["duration_s"]).play(start_s):
        if time_s >= start_s - SAME_TIME_S:
            yield _as_indexed(picture, file), time_s


def pictures(
    opened: BinaryIO,
    file: Row,
    moments: Iterable[Moment],
    least_scale: LeastScale | None = None,
    deadline: float = math.inf,
) -> Iterator[Picture]:
    """One picture for each moment. The moments must be in order, and may repeat. A still may be decoded smaller.

    A video gives no more once `time.monotonic()` has passed the deadline.
    """
    if file["kind"] == "image":
        pages, at = read_pages(opened, least_scale), -1
        for frame, _ in moments:
            while at < frame:
                if (page := next(pages, None)) is None:
                    raise MediaError(f"page {frame} cannot be read")
                at += 1
            yield page.picture if frame else _as_indexed(page.picture, file)  # type: ignore[union-attr]
        return
    player = Player(opened, file["duration_s"])
    for frame, wanted_s in moments:
        picture, time_s = None, math.inf
        for picture, time_s in player.play(wanted_s):  # noqa: B007
            if time_s >= wanted_s - SAME_TIME_S:
                break
            if time.monotonic() > deadline:
                return
        if picture is None or abs(time_s - wanted_s) > SAME_TIME_S:
            raise MediaError(f"frame {frame} cannot be found")
        yield _as_indexed(picture, file)
