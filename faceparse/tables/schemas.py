"""The tables. docs/tables.md describes each column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from faceparse.tables.columns import arrays_of
from faceparse.tables.extents import APPEARANCE_FIELDS, SHOT_FIELDS, TRACK_FIELDS, embedding_fields
from faceparse.vision.faces import BOX, FACE_FIELDS
from faceparse.vision.frames import FRAME_FIELDS
from faceparse.vision.records import Field, record_type

_SOURCE = pa.field("source", pa.string(), nullable=False)
_BOX = [(name, pa.float32()) for name in BOX]

# The tables whose rows are made as records.
FIELDS = {
    "frames": FRAME_FIELDS,
    "faces": FACE_FIELDS,
    "tracks": TRACK_FIELDS,
    "shots": SHOT_FIELDS,
}


def _schema(fields: Sequence[Field], *more: tuple[str, pa.DataType]) -> pa.Schema:
    arrays = arrays_of(np.zeros(0, record_type(fields)), fields)
    return pa.schema([_SOURCE, *((name, array.type) for name, array in arrays.items()), *more])


FILES = pa.schema(
    [
        _SOURCE,
        ("kind", pa.string()),
        ("status", pa.string()),
        ("error", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("frames", pa.int64()),
        ("duration_s", pa.float64()),
        ("faces", pa.int64()),
        ("size_bytes", pa.int64()),
        ("stamp", pa.string()),
        ("retry", pa.bool_()),
        ("frame_rate", pa.float64()),
        ("start_s", pa.float64()),
        ("timecode", pa.string()),
        ("rotation_deg", pa.int32()),
        ("pixel_aspect", pa.float64()),
        ("note", pa.string()),
        ("made_with", pa.string()),
    ]
)
PEOPLE = pa.schema(
    [
        ("person_id", pa.int64()),
        ("name", pa.string()),
        ("appearances", pa.int64()),
        ("files", pa.int64()),
        ("seconds", pa.float64()),
        ("best_source", pa.string()),
        ("best_frame", pa.int64()),
        ("best_face", pa.int32()),
    ]
)
# What the user said of an appearance. Its frame and box find it again after the file has been indexed anew.
CORRECTIONS = pa.schema(
    [
        _SOURCE,
        ("frame", pa.int64()),
        *_BOX,
        ("person_id", pa.int64()),
        ("name", pa.string()),
        ("belongs", pa.bool_()),
    ]
)
# What `blur` and `export` wrote for each source, kept in their output folder.
OUTPUTS = pa.schema(
    [
        _SOURCE,
        ("path", pa.string()),
        ("size_bytes", pa.int64()),
        ("details", pa.string()),  # JSON: its row of the folder's manifest
    ]
)

SCHEMAS = {
    **{table: _schema(FIELDS[table]) for table in FIELDS},
    "embeddings": _schema(embedding_fields(1, "")),
    "appearances": _schema(APPEARANCE_FIELDS, ("person_id", pa.int64())),
    "people": PEOPLE,
    "corrections": CORRECTIONS,
    "outputs": OUTPUTS,
    "files": FILES,
}
# Each stage's tables. A file's row in `files` commits its rows in the detect stage's others.
DETECTED = ("frames", "faces", "tracks", "shots", "files")
EMBEDDED = ("embeddings",)
GROUPED = ("appearances", "people", "corrections")
WRITTEN = ("outputs", "files")
INDEX_TABLES = (*DETECTED, *EMBEDDED, *GROUPED)
