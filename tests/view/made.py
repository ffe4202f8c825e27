"""Indexes with rows that a test chooses, so that it knows what should be drawn and counted."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from faceparse.storage.locations import stat
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.schemas import INDEX_TABLES, SCHEMAS
from faceparse.tables.staging import staging
from faceparse.vision.faces import COMPONENTS
from faceparse.vision.frames import TIMINGS


def write_part(location, **tables):
    with open_ledger(Layout(str(location)), INDEX_TABLES) as ledger:
        ledger.create(INDEX_TABLES, change := Change())
        with staging(ledger.layout) as part:
            for table, rows in tables.items():
                part.write(table, pa.Table.from_pylist(rows, SCHEMAS[table]))
        change.add(part.staged)
        ledger.commit(change)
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
    row = {
        "source": str(source),
        "frame": 0,
        "face": 0,
        "time_s": time_s,
        "track_id": track_id,
        "x": x,
        "y": y,
        "width": width,
    }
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
    times = {"first_time_s": first_s, "last_time_s": last_s, "best_time_s": last_s, "end_time_s": last_s + 0.04}
    times |= {"first_frame": round(25 * first_s), "last_frame": round(25 * last_s), "best_frame": round(25 * last_s)}
    return {"source": str(source), "track_id": track_id, "faces": round(25 * (last_s - first_s)) + 1, **times, **best}
