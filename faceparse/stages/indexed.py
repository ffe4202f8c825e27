"""For stages that start from an index: a task's file and its rows, read by the worker that needs them."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from faceparse.media.errors import MediaError
from faceparse.storage.locations import stat
from faceparse.storage.store import Item
from faceparse.tables.columns import records_of
from faceparse.tables.extents import EXTENT
from faceparse.tables.schemas import FIELDS
from faceparse.vision.faces import FACE
from faceparse.vision.frames import FRAME
from faceparse.vision.records import Records

if TYPE_CHECKING:
    from faceparse.tables.part import Part

_TYPES = {"frames": FRAME, "faces": FACE, "tracks": EXTENT}


class IndexedFile:
    def __init__(self, part: "Part", item: Item) -> None:
        self._part, self._source, self.task = part, item.source, json.loads(item.task)
        if stat(item.source).version != item.version:
            raise MediaError("it has changed since it was indexed: index it again")
        self.row: dict[str, Any] = part.rows_of("files", item.source).to_pylist()[0]

    def records(self, table: str) -> Records:
        return records_of(self._part.rows_of(table, self._source), FIELDS[table], _TYPES[table])


class IndexedFiles:
    """Keeps only the latest part's rows in memory."""

    def __init__(self, parts: dict[str, "Part"]) -> None:
        self._parts = parts
        self._latest: tuple[str, Part] | None = None

    def __getitem__(self, item: Item) -> IndexedFile:
        part_id = json.loads(item.task)["part"]
        if self._latest is None or self._latest[0] != part_id:
            self._latest = part_id, replace(self._parts[part_id])
        return IndexedFile(self._latest[1], item)
