"""The library's way to the pixels behind an index's rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.picture import Bytes
from faceparse.stages.pixels import opening, pictures, square_about
from faceparse.storage.locations import Location
from faceparse.tables.index import Index, open_index
from faceparse.vision.faces import BOX


class FramePicture(NamedTuple):
    frame: int
    time_s: float
    rgb: Bytes  # (height, width, 3), in the index's coordinates
    faces: list[dict[str, Any]]  # its rows of `faces`


def read_frames(
    index: Index | Location, source: Location, frames: Iterable[int] | None = None
) -> Iterator[FramePicture]:
    """These frames of one file as they were indexed, in order of frame. By default, every frame that was examined."""
    file, part = (index if isinstance(index, Index) else open_index(index)).file(source)
    examined = part.rows_of("frames", file["source"], ["frame", "time_s"]).to_pydict()
    times_s = dict(zip(examined["frame"], examined["time_s"], strict=True))
    wanted = sorted(times_s if frames is None else set(frames))
    if missing := [frame for frame in wanted if frame not in times_s]:
        raise FaceparseError(f"the index has no frame {missing[0]} of {file['source']}")
    faces, moments = part.rows_of("faces", file["source"]), [(frame, times_s[frame]) for frame in wanted]
    numbers = faces["frame"].to_numpy()
    with opening(file) as opened:
        for (frame, time_s), picture in zip(moments, pictures(opened, file, moments), strict=True):
            start, stop = np.searchsorted(numbers, [frame, frame + 1])
            yield FramePicture(frame, time_s, np.array(picture.rgb()), faces[start:stop].to_pylist())


def read_face(index: Index | Location, row: Mapping[str, Any], size: int = 256, margin: float = 0.2) -> Bytes:
    """A square RGB picture of a row of `faces`, or of the best face of a row of `tracks` or `appearances`.

    `margin` is the share of the box's longer side that is added all round.
    """
    file, _ = (index if isinstance(index, Index) else open_index(index)).file(row["source"])
    best = "best_" if "best_frame" in row else ""
    with opening(file) as opened:
        (picture,) = pictures(opened, file, [(row[f"{best}frame"], row[f"{best}time_s"])])
        return square_about(picture, [row[best + name] for name in BOX], size, margin)
