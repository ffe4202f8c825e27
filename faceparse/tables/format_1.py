"""Indexes of format 1, seen as format 2."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faceparse.storage.locations import open_source
from faceparse.tables.layout import EMPTY_ID, Layout
from faceparse.tables.manifest import Manifest, Recipe
from faceparse.tables.schemas import DETECTED

# Format 1 does not record which settings the user chose, so those that differ from its defaults count as chosen.
_DEFAULTS = {
    "sample_seconds": 0, "deblocking": "none", "shard_seconds": 30, "faces.min_height_px": 24,
    "faces.min_height_share": 0.05, "faces.max_overlap": 0.5, "proposer.kind": "learned", "proposer.min_score": 0.3,
    "proposer.weight": 1.5, "proposer.face_px": 16, "proposer.every_frames": 15, "proposer.every_seconds": 0.6,
    "search.parts": "learned", "search.restrict_levels": True, "search.restrict_regions": True,
    "search.restrict_poses": True, "search.track_reach_cells": 1, "search.occlusion_rescue": True,
    "tracking.enabled": True, "tracking.look_back": True, "tracking.slack": 3, "tracking.gap_seconds": 2,
    "viola_jones.min_neighbors": 1, "viola_jones.scale_step": 1.2, "viola_jones.profiles": True,
}  # fmt: skip
_LOST = -1  # a size that no part has


def manifest_of(layout: Layout, metadata: dict[str, Any]) -> Manifest:
    """Format 1 lists no parts. One counts if `files` has a part of its id, whose rows tell what else should exist."""
    there = {table: layout.part_sizes(table) for table in DETECTED}

    def sizes(part_id: str) -> dict[str, int]:
        found = {table: there[table][part_id] for table in DETECTED if part_id in there[table]}
        for table in found:
            try:
                with open_source(layout.part(table, part_id)) as file:
                    part = pq.ParquetFile(file)
                    files = part.read(["kind", "frames", "faces"]).to_pylist() if table == "files" else []
            except pa.ArrowInvalid:
                found[table], files = _LOST, []
        videos = [row for row in files if row["kind"] == "video"]
        needs = {
            "frames": (files, "frames"),
            "faces": (files, "faces"),
            "shots": (videos, "frames"),
            "tracks": (videos, "faces"),
        }
        return {table: _LOST for table, (rows, count) in needs.items() if any(row[count] for row in rows)} | found

    ids, settings = sorted(there["files"].keys() - {EMPTY_ID}), metadata["settings"]
    with ThreadPoolExecutor(8) as pool:
        manifest = Manifest(1, parts=dict(zip(ids, pool.map(sizes, ids), strict=True)))
    chosen = [key for key, value in settings.items() if value != _DEFAULTS.get(key)]
    manifest.adopt(recipe := Recipe(settings, chosen, metadata["fingerprint"], metadata["version"]))
    manifest.format_1 = dict.fromkeys(ids, recipe.id)
    return manifest


def derived_columns(table: str, read: Callable[[str, list[str]], pa.Table], made_with: str) -> dict[str, pa.Array]:
    """Those of format 2's columns that need no pixels, for a whole part. `read` gives columns of its tables."""
    if table == "files":
        return {"made_with": pa.repeat(made_with, len(read("files", ["source"])))}
    if table == "faces":
        places = np.arange(len(rows := read("faces", ["source", "frame"])))
        starts = np.where(_changes(rows, "source") | _changes(rows, "frame"), places, 0)
        return {"face": pa.array(places - np.maximum.accumulate(starts), pa.int32())}
    if table == "frames":
        return {}
    frames, files = read("frames", ["source", "frame", "time_s"]), read("files", ["source", "duration_s"])
    ends_s, last = np.roll(frames["time_s"].to_numpy(), -1), np.roll(_changes(frames, "source"), -1)
    durations = dict(zip(*files.to_pydict().values(), strict=True))
    ends_s[last] = [durations.get(source) or 0 for source in frames["source"].filter(last).to_pylist()]
    rows = read(table, ["source", "last_frame"])
    rows = rows.append_column("place", pa.array(np.arange(len(rows))))
    ends = frames.append_column("end_time_s", pa.array(ends_s))
    found = rows.join(ends, ["source", "last_frame"], ["source", "frame"], use_threads=False).sort_by("place")
    return {"end_time_s": found["end_time_s"].combine_chunks()} | (
        {"gradual": pa.repeat(False, len(rows))} if table == "shots" else {}
    )


def _changes(rows: pa.Table, column: str) -> np.ndarray:
    """Which rows differ from the one before. A file's rows lie together, in the order of its frames."""
    codes = rows[column].combine_chunks().dictionary_encode().indices.to_numpy()
    return np.diff(codes, prepend=-1) != 0
