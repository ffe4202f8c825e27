"""Write one part's Parquet files under _work, for the ledger to commit."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faceparse.storage.store import failing_to
from faceparse.tables.columns import arrays_of
from faceparse.tables.layout import Layout, new_id
from faceparse.tables.schemas import FIELDS, SCHEMAS
from faceparse.vision.records import Records, concatenate

GROUP_ROWS = 16_384  # of all tables together, in one row group each


class Staged(NamedTuple):
    part_id: str
    sizes: dict[str, int]  # by table


class PartWriter:
    def __init__(self, layout: Layout, part_id: str, open_files: ExitStack) -> None:
        self.staged = Staged(part_id, {})  # whole once the writing has ended
        self._layout, self._open_files = layout, open_files
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._records: dict[str, list[tuple[str, Records]]] = defaultdict(list)
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._held = 0
        self.fields = dict(FIELDS)  # of the records that `add` takes, by table

    def add(self, source: str, **records: Records) -> None:
        for table, rows in records.items():
            self._records[table].append((source, rows))
            self._held += len(rows)
        if self._held >= GROUP_ROWS:
            self.flush()

    def add_row(self, table: str, row: dict[str, Any]) -> None:
        self._rows[table].append(row)

    def flush(self) -> None:
        for table, held in self._records.items():
            sources, arrays = zip(*held, strict=True)
            owners = pa.array(sources).take(np.repeat(np.arange(len(held)), [len(array) for array in arrays]))
            columns = arrays_of(concatenate(arrays, arrays[0].dtype), self.fields[table])
            self.write(table, pa.table({"source": owners} | columns, SCHEMAS[table]))
        for table, rows in self._rows.items():
            self.write(table, pa.Table.from_pylist(rows, SCHEMAS[table]))
        self._records.clear()
        self._rows.clear()
        self._held = 0

    def write(self, table: str, rows: pa.Table, even_if_empty: bool = False) -> None:
        if table not in self._writers and (len(rows) or even_if_empty):
            self._writers[table] = self._open_files.enter_context(self._writer(table))
        if len(rows):
            self._writers[table].write_table(rows, row_group_size=4 * GROUP_ROWS)

    @contextmanager
    def _writer(self, table: str) -> Iterator[pq.ParquetWriter]:
        """Measured floats neither repeat nor compress, so only text gets a dictionary. Only `outfit`, which is zeros
        in a still, is compressed."""
        schema = SCHEMAS[table]
        with self._layout.store.writing(self._layout.staged(table, self.staged.part_id)) as file:
            with pq.ParquetWriter(
                file,
                schema,
                compression={"outfit.list.element": "snappy"},
                use_dictionary=[field.name for field in schema if field.type == pa.string()],
                write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
                write_batch_size=GROUP_ROWS,
            ) as writer:
                yield writer
            self.staged.sizes[table] = file.tell()


@contextmanager
def staging(layout: Layout, part_id: str | None = None) -> Iterator[PartWriter]:
    """A table that gets no rows gets no file."""
    with failing_to(f"write to {layout.root}"), ExitStack() as open_files:
        yield (writer := PartWriter(layout, part_id or new_id(), open_files))
        writer.flush()
