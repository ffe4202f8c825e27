"""Turn finished files' pieces into one Parquet part of each table, staged under _work for the driver to publish."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faceparse.faces import FACE, concatenate
from faceparse.index.columns import extents_table, faces_table, files_table, frames_table
from faceparse.index.joining import Join
from faceparse.index.layout import Layout, new_id
from faceparse.index.pieces import PieceReader, index_errors
from faceparse.index.records import EXTENT, FRAME, Records
from faceparse.index.result import Result, usable, verdict
from faceparse.index.schemas import SCHEMAS

GROUP_ROWS = 16_384  # frames and faces together in one row group


@contextmanager
def parquet_writer(layout: Layout, location: str, table: str) -> Iterator[pq.ParquetWriter]:
    """Measured floats neither repeat nor compress, so only text gets a dictionary and nothing is compressed."""
    schema = SCHEMAS[table]
    with (
        layout.store.writing(location) as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="none",
            use_dictionary=[field.name for field in schema if field.type == pa.string()],
            write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
            write_batch_size=16_384,
        ) as writer,
    ):
        yield writer


class _Part:
    def __init__(self, layout: Layout, sources: list[str], open_files: ExitStack) -> None:
        self.id = new_id()
        self.writers: dict[str, pq.ParquetWriter] = {}
        self._layout, self._sources, self._open_files = layout, sources, open_files
        self._held: dict[str, list[tuple[int, Records]]] = defaultdict(list)
        self._rows = 0

    def add(self, owner: int, **records: Records) -> None:
        for table, rows in records.items():
            self._held[table].append((owner, rows))
            self._rows += len(rows)
        if self._rows >= GROUP_ROWS:
            self.flush()

    def _take(self, table: str, dtype: np.dtype) -> tuple[Records, np.ndarray]:
        held = self._held.pop(table, [])
        owners = np.repeat(np.array([owner for owner, _ in held], np.int32), [len(rows) for _, rows in held])
        return concatenate((rows for _, rows in held), dtype), owners

    def flush(self) -> None:
        frames, owners = self._take("frames", FRAME)
        self.write("frames", frames_table(frames, self._sources, owners))
        self.write("faces", faces_table(self._take("faces", FACE)[0], frames, self._sources, owners))
        for table in ("tracks", "shots"):
            extents, owners = self._take(table, EXTENT)
            self.write(table, extents_table(table, extents, self._sources, owners))
        self._rows = 0

    def write(self, table: str, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        if table not in self.writers:
            writer = parquet_writer(self._layout, self._layout.staged(table, self.id), table)
            self.writers[table] = self._open_files.enter_context(writer)
        self.writers[table].write_table(rows)


def _file_row(shards: list[Result], duration_s: float | None) -> dict[str, Any]:
    first, kept = shards[0], usable(shards)
    status, error = verdict(shards)
    sized = next((shard for shard in kept if shard.count), first)
    return {
        "source": first.item.source,
        "kind": first.kind,
        "status": status,
        "error": error,
        "width": sized.width,
        "height": sized.height,
        "frames": sum(shard.count for shard in kept),
        "duration_s": duration_s,
        "faces": sum(shard.faces for shard in kept),
        "size_bytes": max(first.item.size, 0),
        "stamp": first.item.stamp,
        "retry": any(shard.retry for shard in shards[: len(kept) + 1]),
    }


def stage_part(
    layout: Layout, files: list[list[Result]], gap_seconds: float, tick: Callable[[], None]
) -> tuple[str, list[str]]:
    """Each file is its shards in order. Returns the part's id and the tables in which it has rows."""
    rows = []
    with index_errors(layout), ExitStack() as open_files, closing(PieceReader(layout)) as pieces:
        part = _Part(layout, [shards[0].item.source for shards in files], open_files)
        for owner, shards in enumerate(files):
            pictured = [shard for shard in usable(shards) if shard.chunks]
            join = Join(gap_seconds) if pictured and shards[0].kind == "video" else None
            for shard in pictured:
                if join:
                    join.enter(shard, *pieces.extents(shard))
                for frames, faces in pieces.chunks(shard):
                    if join:
                        join.renumber(frames, faces)
                    part.add(owner, frames=frames, faces=faces)
                    tick()
            if join:
                part.add(owner, tracks=join.tracks(), shots=join.shots())
            rows.append(_file_row(shards, join.duration_s if join else None))
        part.flush()
        part.write("files", files_table(rows))
    return part.id, list(part.writers)
