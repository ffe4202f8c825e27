"""A source with its indexed faces drawn on it."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from faceparse.errors import FaceparseError
from faceparse.faces import Bytes
from faceparse.index.reading import Index
from faceparse.index.schemas import ANGLES, BOX
from faceparse.index.storage import Location, locate
from faceparse.media.encoding import STILL_FORMATS, VIDEO_CODECS, encode_still, encode_video
from faceparse.media.seeking import SAME_TIME_S, Player
from faceparse.media.stills import read_still
from faceparse.picture import Picture
from faceparse.view.access import Row, ask, files_of, opening, rows_of, writing
from faceparse.view.overlay import draw_face

_COLUMNS = ["time_s", "track_id", *BOX, *ANGLES, "landmarks_x", "landmarks_y", "visibility"]


def render(
    location: Location, source: Location, output: Location, start_s: float = 0.0, end_s: float | None = None
) -> None:
    """`output`'s suffix names its format. A picture format takes from a video the first frame at or after `start_s`."""
    source, output, end_s = locate(source), locate(output), math.inf if end_s is None else end_s
    suffix = PurePath(output).suffix.lower()
    if suffix not in STILL_FORMATS | VIDEO_CODECS:
        raise FaceparseError(f"{output} must end in one of {', '.join(STILL_FORMATS | VIDEO_CODECS)}")
    if not 0 <= start_s < end_s:
        raise FaceparseError("the start must be 0 or later, and before the end")
    file, faces = ask(location, lambda index: _look_up(index, source, output, start_s, end_s))
    if file["kind"] == "image" and suffix in VIDEO_CODECS:
        raise FaceparseError(f"{source} is a still: the output must end in one of {', '.join(STILL_FORMATS)}")
    if start_s and start_s >= (file["duration_s"] or 0):
        raise FaceparseError(f"{source} is only {file['duration_s'] or 0:.2f} s long")

    with writing(output) as written, tempfile.TemporaryDirectory() as scratch:
        frames = _frames(file, faces, start_s, end_s)
        if suffix in STILL_FORMATS:
            first = next(frames, None)
            count = written.write(encode_still(first[0], suffix)) if first else 0
        else:  # an MP4's index is moved to its front at the end, which takes a local file
            rate = file["frames"] / file["duration_s"] if file["duration_s"] else 25
            if count := encode_video(frames, draft := Path(scratch, f"draft{suffix}"), min(max(rate, 1), 240)):
                with draft.open("rb") as encoded:
                    shutil.copyfileobj(encoded, written)
        if not count:
            raise FaceparseError(f"{source} has no frame in that time")


def _look_up(index: Index, source: str, output: str, start_s: float, end_s: float) -> tuple[Row, pa.Table]:
    files = {row["source"]: row for row in files_of(index, ds.field("source").isin([source, output])).to_pylist()}
    if source not in files:
        raise FaceparseError(f"{source} is not in {index.location}")
    if output in files or _is_same_file(source, output):
        raise FaceparseError(f"{output} is one of the indexed files: give another output")
    if (file := files[source])["status"] not in ("ok", "partial"):
        raise FaceparseError(f"{source} was {file['status']}: {file['error'] or 'it holds no picture'}")
    in_range = (ds.field("time_s") >= start_s - SAME_TIME_S) & (ds.field("time_s") <= end_s)
    return file, rows_of(index.faces, [file]).to_table(_COLUMNS, filter=in_range).sort_by("time_s")


def _is_same_file(one: str, other: str) -> bool:
    with suppress(OSError):
        return Path(one).samefile(other)
    return False


def _frames(file: Row, faces: pa.Table, start_s: float, end_s: float) -> Iterator[tuple[Bytes, float]]:
    """Drawn frames, timed from the first."""
    times_s, first_s = faces["time_s"].to_numpy(), None
    with opening(file) as opened:
        if file["kind"] == "image":
            yield _drawn(read_still(opened), faces), 0.0
            return
        for picture, time_s in Player(opened, file["duration_s"]).play(start_s):
            if time_s >= end_s - SAME_TIME_S:
                return
            if time_s >= start_s - SAME_TIME_S:
                first_s = time_s if first_s is None else first_s
                since, until = np.searchsorted(times_s, [time_s - SAME_TIME_S, time_s + SAME_TIME_S])
                yield _drawn(picture, faces[since:until]), time_s - first_s


def _drawn(picture: Picture, faces: pa.Table) -> Bytes:
    rgb = np.require(picture.rgb(), requirements=["C", "W"])
    for face in faces.to_pylist():
        draw_face(rgb, face)
    return rgb
