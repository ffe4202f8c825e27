"""Indexes with rows that a test chooses, so that it knows what should be drawn and counted."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faceparse.storage.locations import is_remote, stat
from faceparse.tables.layout import EMPTY_PART, METADATA, Layout, new_id
from faceparse.tables.schemas import FORMAT_VERSION, SCHEMAS, TIMINGS
from faceparse.vision.faces import COMPONENTS


def write_part(location, **tables):
    layout, part_id = Layout(str(location)), new_id()
    for table, schema in SCHEMAS.items():
        if not is_remote(layout.root):
            Path(layout.at(table)).mkdir(parents=True, exist_ok=True)
        for name, rows in (layout.at(table, EMPTY_PART), []), (layout.part(table, part_id), tables.get(table, [])):
            with layout.store.writing(name) as file:
                pq.write_table(pa.Table.from_pylist(rows, schema), file)
    layout.write_json(layout.at(METADATA), {"format_version": FORMAT_VERSION, "settings": {}})
    return location


def file_row(source, kind="video", status="ok", **values):
    row = {"source": str(source), "kind": kind, "status": status, "width": 320, "height": 240, "frames": 1, "faces": 0}
    with suppress(OSError):
        row["size_bytes"], row["stamp"] = stat(str(source))[1:3]
    return row | {"duration_s": 4.0 if kind == "video" else None} | values


def frame_row(source, ms):
    return {"source": str(source), **dict.fromkeys(TIMINGS, ms), "total_ms": 6 * ms}


def face_row(source, time_s=0.0, track_id=None, box=(100, 60, 120, 120), hidden=(), **values):
    x, y, width, height = box
    ring = np.linspace(0, 2 * np.pi, 68)
    row = {"source": str(source), "time_s": time_s, "track_id": track_id, "x": x, "y": y, "width": width}
    return row | {
        "height": height,
        **{"yaw_deg": 0.0, "pitch_deg": 0.0, "roll_deg": 0.0},
        "landmarks_x": (x + width * (0.5 + 0.3 * np.cos(ring))).tolist(),
        "landmarks_y": (y + height * (0.5 + 0.3 * np.sin(ring))).tolist(),
        "visibility": {name: float(name not in hidden) for name in COMPONENTS},
        **values,
    }


def track_row(source, track_id, first_s, last_s, box=(0, 0, 96, 64)):
    best = dict(zip(("best_x", "best_y", "best_width", "best_height"), box, strict=True))
    times = {"first_time_s": first_s, "last_time_s": last_s, "best_time_s": last_s}
    return {"source": str(source), "track_id": track_id, "faces": round(25 * (last_s - first_s)) + 1, **times, **best}
