"""A frame as one numpy record, and a run of frames with their faces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceparse.vision.faces import FACE, Faces, Floats
from faceparse.vision.records import Field, Records, concatenate, record_type
from faceparse.vision.stopwatch import TIMED_STAGES, Stopwatch

TIMINGS = ("decode_ms", *(f"{stage}_ms" for stage in TIMED_STAGES), "total_ms")
FRAME_FIELDS = (
    Field("frame", "i8"),
    Field("time_s", "f8"),
    Field("shot", "i4"),
    Field("faces", "i4"),
    *(Field(name, "f4") for name in TIMINGS),
    Field("abrupt", "?", (), ()),  # it differs from the frame before as much as across a cut
    Field("gradual", "?", (), ()),  # it is the first of a shot that opens gradually
    Field("end_s", "f8", (), ()),  # when the next frame that was examined begins, or the video ends
)
FRAME = record_type(FRAME_FIELDS)
THUMBNAIL_PX, COLOUR_PX = 24, 8
THUMBNAIL = np.dtype((np.uint8, (THUMBNAIL_PX**2 + 2 * COLOUR_PX**2,)))  # luma, Cb and Cr, for finding shots


class Parsed(NamedTuple):
    faces: Faces
    watch: Stopwatch
    frame: int = 0
    time_s: float = 0.0
    decode_ms: float = 0.0
    abrupt: bool = False
    thumbnail: bytes = b""
    vectors: dict[bytes, Floats] | None = None  # those that the tracker needed, by the bytes of a face's landmarks


class Chunk(NamedTuple):
    frames: Records
    faces: Faces  # in the order of their frames
    thumbnails: np.ndarray  # one for each frame of a video, and none for a still

    @classmethod
    def of(cls, parsed: Sequence[Parsed]) -> "Chunk":
        rows = []
        for one in parsed:
            ms = one.decode_ms, *one.watch.ms
            rows.append((one.frame, one.time_s, 0, len(one.faces), *ms, sum(ms), one.abrupt, False, 0.0))
        thumbnails = np.frombuffer(b"".join(one.thumbnail for one in parsed), THUMBNAIL)
        chunk = cls(np.array(rows, FRAME), concatenate((one.faces for one in parsed), FACE), thumbnails)
        chunk.faces["signature"] = 0
        chunk.number_faces()
        return chunk

    def number_faces(self) -> None:
        """Give each face its frame, its time and its number within the frame."""
        counts, faces = self.frames["faces"], self.faces
        faces["frame"], faces["time_s"] = self.frames["frame"].repeat(counts), self.frames["time_s"].repeat(counts)
        faces["face"] = np.arange(len(faces)) - (counts.cumsum() - counts).repeat(counts)
