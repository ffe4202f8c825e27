"""Cut faces out of their sources, for as long as a deadline allows."""

import base64
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from faceparse.errors import FaceparseError
from faceparse.media.encoding import encode_still
from faceparse.media.seeking import SAME_TIME_S, Player
from faceparse.media.stills import read_still
from faceparse.picture import Picture
from faceparse.view.access import Row, opening

SIDE = 80
_MARGIN = 1.4


@dataclass
class Thumbnail:
    box: tuple[float, ...]  # x, y, width, height
    time_s: float = 0.0
    track_id: int | None = None
    jpeg: str = ""  # in base64, once it has been cut

    @property
    def reach(self) -> float:
        return _MARGIN * max(*self.box[2:], 1)


def cut_out(file: Row, thumbnails: list[Thumbnail], deadline: float) -> str | None:
    """Fills in what it can, and says why the rest stay empty."""
    try:
        if thumbnails and time.monotonic() < deadline:
            for thumbnail, picture in _pictures(file, thumbnails, deadline):
                thumbnail.jpeg = base64.b64encode(_crop(picture, thumbnail)).decode()
    except FaceparseError as error:
        return str(error).removeprefix(file["source"]).strip()
    return None if all(thumbnail.jpeg for thumbnail in thumbnails) else "not reached in the time allowed"


def _pictures(file: Row, thumbnails: list[Thumbnail], deadline: float) -> Iterator[tuple[Thumbnail, Picture]]:
    with opening(file) as opened:
        if file["kind"] == "image":
            picture = read_still(opened, lambda *_: min(SIDE / min(one.reach for one in thumbnails), 1))
            yield from ((thumbnail, picture) for thumbnail in thumbnails)
            return
        player = Player(opened, file["duration_s"])
        for thumbnail in sorted(thumbnails, key=lambda one: one.time_s):
            for picture, time_s in player.play(thumbnail.time_s):
                if time_s >= thumbnail.time_s - SAME_TIME_S:
                    if time_s <= thumbnail.time_s + SAME_TIME_S:
                        yield thumbnail, picture
                    break
                if time.monotonic() > deadline:
                    return


def _crop(picture: Picture, thumbnail: Thumbnail) -> bytes:
    zoom = SIDE / thumbnail.reach
    shrink = min(zoom, 1)
    size = max(round(picture.width * shrink), 1), max(round(picture.height * shrink), 1)
    rgb = replace(picture, width=size[0], height=size[1], exact_rgb=None).rgb()
    x, y, width, height = thumbnail.box
    left, top = SIDE / 2 - zoom * (x + width / 2), SIDE / 2 - zoom * (y + height / 2)
    matrix = np.array([[zoom / shrink, 0, left], [0, zoom / shrink, top]])
    return encode_still(cv2.warpAffine(rgb, matrix, (SIDE, SIDE)), ".jpg", quality=75)  # type: ignore[arg-type]
