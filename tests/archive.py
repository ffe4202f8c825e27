"""Inputs for the stand-in detector, and ways to compare indexes."""

from pathlib import Path

import cv2
import numpy as np
import pyarrow.dataset as ds

from faceparse.storage.locations import is_remote, store_for
from faceparse.tables.schemas import SCHEMAS
from tests.clips import write_video

KEYS = {
    "files": ("source",),
    "frames": ("source", "frame"),
    "faces": ("source", "frame", "x", "y"),
    "tracks": ("source", "track_id"),
    "shots": ("source", "shot"),
}


def squares(*corners, shade=40):
    frame = np.full((64, 96, 3), shade, np.uint8)
    for x, y in corners:
        frame[y : y + 16, x : x + 16] = 255
    return frame


def photo(path, faces=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", squares(*[(4 + 20 * n, 8) for n in range(faces)]))[1].tobytes())
    return path


def film(path, count=100, cut=50, **options):
    """One square that slides throughout, and a second in frames 10 to 29."""
    frames = (
        squares((4 + n % 50, 8), *[(60, 40)] * (10 <= n < 30), shade=40 if n < cut else 120) for n in range(count)
    )
    return write_video(path, frames, **{"gop": 25, "options": {"qp": "4", "sc_threshold": "0"}} | options)


def mixed(folder):
    for number in range(6):
        photo(folder / "photos" / f"{number}.png", faces=number % 3)
    film(folder / "long.mp4")
    film(folder / "short.mkv", 12)
    (folder / "notes.txt").write_text("no picture here")
    (folder / "photos" / "2-empty.jpg").touch()
    return folder


def plain_read(index, table):
    """As a reader that knows nothing of faceparse."""
    location = f"{index}/{table}"
    filesystem, path = store_for(location).arrow(location) if is_remote(location) else (None, location)
    return ds.dataset(path, filesystem=filesystem).to_table()


def rows(index):
    """Every table's rows in order, without the timings. Fails if a row is doubled."""
    tables = {}
    for name, key in KEYS.items():
        table = plain_read(index, name)
        assert table.schema == SCHEMAS[name]
        table = table.drop_columns([column for column in table.column_names if column.endswith("_ms")])
        tables[name] = table.sort_by([(column, "ascending") for column in key]).to_pylist()
        assert len({tuple(row[column] for column in key) for row in tables[name]}) == len(tables[name]), name
    return tables


def by_name(index):
    return {row["source"].rpartition("/")[2]: row for row in rows(index)["files"]}


def upload(folder, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            target = f"{prefix}/{path.relative_to(folder).as_posix()}"
            if not is_remote(prefix):
                Path(target).parent.mkdir(parents=True, exist_ok=True)
            with store_for(prefix).writing(target) as file:
                file.write(path.read_bytes())
    return prefix
