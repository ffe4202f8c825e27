"""`faceparse export crops` and `faceparse export clips`."""

import json
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from faceparse.commands.corrections import find_person
from faceparse.commands.folder import Folder, open_folder
from faceparse.errors import FaceparseError
from faceparse.run.job import Job
from faceparse.run.progress import displaying
from faceparse.run.summary import Summary
from faceparse.settings import Settings
from faceparse.stages.filters import Filters
from faceparse.stages.group import names_of, stored
from faceparse.stages.stage import Stage
from faceparse.storage.locations import Location, locate
from faceparse.storage.outputs import MARK, writing_output
from faceparse.storage.store import Item
from faceparse.tables.columns import records_of
from faceparse.tables.extents import EXTENT, TRACK_FIELDS
from faceparse.tables.index import Index, open_index
from faceparse.tables.ledger import Change
from faceparse.tables.manifest import Recipe
from faceparse.tables.part import of_sources
from faceparse.tables.schemas import SCHEMAS
from faceparse.vision.faces import ANGLES, BOX
from faceparse.wording import counted

MANIFEST = "manifest.parquet"
_SHARED = [
    ("path", pa.string()),
    ("source", pa.string()),
    ("track_id", pa.int32()),
    ("person_id", pa.int64()),
    ("name", pa.string()),
]
_FACES, _TRACKS = SCHEMAS["faces"].field, SCHEMAS["tracks"].field
_SCHEMAS = {
    "Crops": pa.schema(
        [*_SHARED, *map(_FACES, ("frame", "time_s", "face", *BOX, "score", *ANGLES, "sharpness", "occluded"))]
    ),
    "Clips": pa.schema(
        [
            *_SHARED,
            *map(_TRACKS, ("first_frame", "last_frame")),
            *((name, pa.float64()) for name in ("start_s", "end_s")),
            ("frames", pa.int64()),
            ("has_sound", pa.bool_()),
            *map(_FACES, ("height", "sharpness")),
            _TRACKS("mouth_motion"),
        ]
    ),
}


def export_crops(
    location: Location,
    output: Location,
    filters: Filters | None = None,
    *,
    every: int | None = None,
    size: int = 224,
    margin: float = 0.15,
    format: Literal["jpg", "png"] = "jpg",
    **job: Any,
) -> Summary:
    """The best face of each track and each face in a still, or every Nth face of a track.

    `job` takes `overwrite`, `workers`, `address` and `progress`, as `index` does.
    """
    if (every is not None and every < 1) or format not in ("jpg", "png"):
        raise FaceparseError("every must be 1 or more, and format jpg or png")
    return _export(
        "Crops",
        location,
        output,
        filters,
        {"size": size, "margin": margin, "every": every, "suffix": f".{format}"},
        **job,
    )


def export_clips(
    location: Location,
    output: Location,
    filters: Filters | None = None,
    *,
    size: int = 256,
    margin: float = 0.3,
    **job: Any,
) -> Summary:
    """A square clip of each track, or of each stretch of it that passes the filters. `job` is as for `export_crops`."""
    return _export("Clips", location, output, filters, {"size": size + size % 2, "margin": margin}, **job)


def chosen_appearances(index: Index, filters: Filters) -> tuple[pa.Table, dict[int, str]]:
    """Those that have a person, or one of the people asked for; and people's names."""
    tables = stored(index.snapshot)
    rows = tables["appearances"].filter(pc.is_valid(tables["appearances"]["person_id"]))
    if filters.person:
        rows = rows.filter(pc.field("person_id").isin([find_person(tables["people"], one) for one in filters.person]))
    return rows, names_of(tables)


def _items(index: Index, kind: str, filters: Filters, appearances: pa.Table) -> list[Item]:
    files = index.snapshot.read("files", ["source", "size_bytes", "stamp", "made_with", "kind", "faces"])
    files = files.filter(pc.field("faces") > 0)
    if kind == "Clips" or filters.of_tracks_only:
        tracks = index.snapshot.read("tracks")
        files = files.filter(
            of_sources(files, tracks["source"].filter(filters.tracks(records_of(tracks, TRACK_FIELDS, EXTENT))))
        )
    persons: dict[str, dict[str, int]] = defaultdict(dict)
    columns = appearances.select(["source", "track_id", "best_frame", "face", "person_id"]).to_pydict().values()
    for source, track, frame, face, person in zip(*columns, strict=True):
        persons[source][f"{frame}/{face}" if track is None else str(track)] = person
    rows = zip(*files.drop_columns(["kind", "faces"]).to_pydict().values(), strict=True)
    return [
        Item(source, size, stamp, task=json.dumps({"part": part, "rows": made_with, "persons": persons[source]}))
        for source, size, stamp, made_with, part in rows
        if source in persons or not filters.person
    ]


def _export(
    kind: str,
    location: Location,
    output: Location,
    filters: Filters | None,
    options: dict[str, Any],
    *,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
) -> Summary:
    if not (16 <= options["size"] <= 4096 and 0 <= options["margin"] <= 4):
        raise FaceparseError("size must be from 16 to 4096, and margin from 0 to 4")
    index, filters, root = open_index(location), (filters or Filters()).resolved(), locate(output)
    appearances, names = chosen_appearances(index, filters)
    items, summary = _items(index, kind, filters, appearances), Summary(root, "Exported from")
    chosen = {"command": kind.lower(), "index": index.location, "choice of filters": asdict(filters), **options}
    recipe = Recipe(json.loads(json.dumps(chosen)), [], "", version("faceparse"))
    parts = {part_id: index.snapshot.part(part_id) for part_id in index.snapshot.manifest.holding("faces")}
    stage = Stage(
        f"faceparse.stages.export:{kind}",
        options | {"recipe_id": recipe.id, "parts": parts, "filters": filters},
        recipe.id,
    )
    with (
        displaying(progress) as display,
        open_folder(root, recipe, index.holds, overwrite, same=chosen) as folder,
        writing_output(folder.at(MANIFEST), index.holds, overwrite) as manifest,
    ):
        job = Job(folder.ledger, display, Settings(), workers, address)
        job.run(stage, folder.unfinished(items, summary), summary, folder.commit)
        if dropped := folder.known.keys() - {item.source for item in items}:
            folder.remove(dropped, Change())
        pq.write_table(rows := _manifest(folder, kind, names), manifest)
    summary.notes.append(f"{folder.at(MANIFEST)} lists {counted(len(rows), kind.lower()[:-1])}.")
    return summary


def _manifest(folder: Folder, kind: str, names: dict[int, str]) -> pa.Table:
    batches = []
    for batch in folder.ledger.read("outputs").to_batches(50_000):
        rows = [row | json.loads(row["details"]) for row in batch.to_pylist()]
        batches.append(
            pa.RecordBatch.from_pylist([row | {"name": names.get(row["person_id"])} for row in rows], _SCHEMAS[kind])
        )
    return pa.Table.from_batches(batches, _SCHEMAS[kind]).sort_by("path").replace_schema_metadata({"comment": MARK})
