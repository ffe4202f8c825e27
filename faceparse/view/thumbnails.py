"""Cut faces out of their sources, for as long as a deadline allows."""

import base64
import time
from dataclasses import dataclass

from faceparse.errors import FaceparseError
from faceparse.media.encoders import encode_still
from faceparse.stages.pixels import opening, pictures, square_about
from faceparse.tables.index import Row
from faceparse.vision.faces import BOX

SIDE = 160
_MARGIN = 0.2


@dataclass
class Thumbnail:
    box: list[float]
    frame: int
    time_s: float
    jpeg: str = ""  # in base64, once it has been cut

    @classmethod
    def of(cls, row: Row, prefix: str = "") -> "Thumbnail":
        return cls([row[prefix + name] for name in BOX], row[f"{prefix}frame"], row[f"{prefix}time_s"])


def cut_out(file: Row, thumbnails: list[Thumbnail], deadline: float) -> str | None:
    """Fills in what it can, and says why the rest stay empty."""
    thumbnails = sorted(thumbnails, key=lambda one: (one.time_s, one.frame))
    try:
        if thumbnails and time.monotonic() < deadline:
            scale = min(SIDE / max(min(one.box[3] for one in thumbnails), 1), 1)
            with opening(file) as opened:
                found = pictures(
                    opened, file, [(one.frame, one.time_s) for one in thumbnails], lambda *_: scale, deadline
                )
                for thumbnail, picture in zip(thumbnails, found, strict=False):
                    rgb = square_about(picture, thumbnail.box, SIDE, _MARGIN)
                    thumbnail.jpeg = base64.b64encode(encode_still(rgb, ".jpg", quality=70)).decode()
    except FaceparseError as error:
        return str(error).replace(file["source"], "it")
    return None if all(thumbnail.jpeg for thumbnail in thumbnails) else "not reached in the time allowed"
