"""A source with its indexed faces drawn on it."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.media.encoders import STILL_FORMATS, VIDEO_CODECS, VideoEncoder, encode_still
from faceparse.media.video.player import SAME_TIME_S
from faceparse.picture import Bytes, Picture
from faceparse.stages.pixels import opening, pictures, play
from faceparse.storage.locations import Location, locate
from faceparse.storage.outputs import MARK, writing_output
from faceparse.tables.index import Index, Row, ask
from faceparse.view.overlay import draw_face
from faceparse.vision.faces import ANGLES, BOX

_COLUMNS = ["frame", "time_s", "track_id", "face", *BOX, *ANGLES, "landmarks_x", "landmarks_y", "visibility"]


def render(
    location: Location,
    source: Location,
    output: Location,
    start_s: float = 0.0,
    end_s: float | None = None,
    *,
    page: int = 0,
    overwrite: bool = False,
) -> None:
    """`output`'s suffix names its format. A picture format takes from a video the first frame at or after `start_s`."""
    output, end_s = locate(output), math.inf if end_s is None else end_s
    suffix = PurePath(output).suffix.lower()
    if suffix not in STILL_FORMATS | VIDEO_CODECS:
        raise FaceparseError(f"{output} must end in one of {', '.join(STILL_FORMATS | VIDEO_CODECS)}")
    if not 0 <= start_s < end_s:
        raise FaceparseError("the start must be 0 or later, and before the end")
    index, file, faces = ask(location, lambda index: (index, *_look_up(index, source)))
    if file["kind"] == "image" and suffix in VIDEO_CODECS:
        raise FaceparseError(f"{file['source']} is a still: the output must end in one of {', '.join(STILL_FORMATS)}")
    if start_s and start_s >= (file["duration_s"] or 0):
        raise FaceparseError(f"{file['source']} is only {file['duration_s'] or 0:.2f} s long")

    with writing_output(output, index.holds, overwrite) as written, tempfile.TemporaryDirectory() as scratch:
        frames = _frames(file, faces, start_s, end_s, page)
        if (first := next(frames, None)) is None:
            raise FaceparseError(f"{file['source']} has no frame in that time")
        if suffix in STILL_FORMATS:
            written.write(encode_still(first[0], suffix, comment=MARK))
            return
        rate, draft = file["frames"] / file["duration_s"] if file["duration_s"] else 25, Path(scratch, "draft")
        with VideoEncoder(str(draft), suffix, min(max(rate, 1), 240), MARK, threads=0) as encoder:
            for rgb, time_s in chain([first], frames):
                encoder.add(rgb, time_s - first[1])
        with draft.open("rb") as encoded:
            shutil.copyfileobj(encoded, written)


def _look_up(index: Index, source: Location) -> tuple[Row, pa.Table]:
    """The file's row, and its faces in order of time, each with its `person`: a name, an id or null."""
    file, part = index.file(source)
    faces = part.rows_of("faces", file["source"], _COLUMNS)
    own = index.appearances.to_table(
        filter=(pc.field("source") == file["source"]) & pc.field("person_id").is_valid()
    ).to_pylist()
    names = dict(zip(*index.people.to_table(["person_id", "name"]).to_pydict().values(), strict=True)) if own else {}
    keys = ((row["track_id"], *((row["best_frame"], row["face"]) if row["track_id"] is None else ())) for row in own)
    persons = {key: names.get(row["person_id"]) or str(row["person_id"]) for key, row in zip(keys, own, strict=True)}
    rows = zip(*faces.select(["track_id", "frame", "face"]).to_pydict().values(), strict=True)
    return file, faces.append_column(
        "person", pa.array([persons.get(key if key[0] is None else key[:1]) for key in rows], pa.string())
    )


def _frames(file: Row, faces: pa.Table, start_s: float, end_s: float, page: int) -> Iterator[tuple[Bytes, float]]:
    times_s = faces["time_s"].to_numpy()
    with opening(file) as opened:
        if file["kind"] == "image":
            yield _drawn(next(pictures(opened, file, [(page, 0)])), faces.filter(pc.field("frame") == page)), 0.0
            return
        for picture, time_s in play(opened, file, start_s):
            if time_s >= end_s - SAME_TIME_S:
                return
            since, until = np.searchsorted(times_s, [time_s - SAME_TIME_S, time_s + SAME_TIME_S])
            yield _drawn(picture, faces[since:until]), time_s


def _drawn(picture: Picture, faces: pa.Table) -> Bytes:
    rgb = np.require(picture.rgb(), requirements=["C", "W"])
    for face in faces.to_pylist():
        draw_face(rgb, face)
    return rgb
