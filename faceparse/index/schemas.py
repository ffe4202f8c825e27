"""The five tables. docs/tables.md describes each column."""

import pyarrow as pa

from faceparse.faces import COMPONENTS
from faceparse.stopwatch import TIMED_STAGES

FORMAT_VERSION = 1
TIMINGS = ("decode_ms", *(f"{stage}_ms" for stage in TIMED_STAGES), "total_ms")
BOX = ("x", "y", "width", "height")
ANGLES = ("yaw_deg", "pitch_deg", "roll_deg")
BY_COMPONENT = pa.struct([(name, pa.float32()) for name in COMPONENTS])
POINTS = pa.list_(pa.field("element", pa.float32(), nullable=False))

_SOURCE = pa.field("source", pa.string(), nullable=False)
_EXTENT = [
    ("first_frame", pa.int64()),
    ("last_frame", pa.int64()),
    ("first_time_s", pa.float64()),
    ("last_time_s", pa.float64()),
]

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
    ]
)
FRAMES = pa.schema(
    [
        _SOURCE,
        ("frame", pa.int64()),
        ("time_s", pa.float64()),
        ("shot", pa.int32()),
        ("faces", pa.int32()),
        *((name, pa.float32()) for name in TIMINGS),
    ]
)
FACES = pa.schema(
    [
        _SOURCE,
        ("frame", pa.int64()),
        ("time_s", pa.float64()),
        ("track_id", pa.int32()),
        ("stage", pa.string()),
        *((name, pa.float32()) for name in (*BOX, "score", *ANGLES)),
        ("landmarks_x", POINTS),
        ("landmarks_y", POINTS),
        ("visibility", BY_COMPONENT),
        ("occluded", pa.bool_()),
        ("appearance", BY_COMPONENT),
        ("score_appearance", pa.float32()),
        ("score_threshold", pa.int32()),
    ]
)
TRACKS = pa.schema(
    [
        _SOURCE,
        ("track_id", pa.int32()),
        ("shot", pa.int32()),
        *_EXTENT,
        ("faces", pa.int64()),
        ("best_frame", pa.int64()),
        ("best_time_s", pa.float64()),
        *((f"best_{name}", pa.float32()) for name in ("score", *BOX)),
    ]
)
SHOTS = pa.schema([_SOURCE, ("shot", pa.int32()), *_EXTENT])

# In the order of publishing: a file's row in `files` commits its rows in the other four.
SCHEMAS = {"frames": FRAMES, "faces": FACES, "tracks": TRACKS, "shots": SHOTS, "files": FILES}
