"""Read the Parquet files that share one part id. A file's rows in the detect stage's tables all lie in one part."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from faceparse.errors import FaceparseError
from faceparse.storage.locations import open_source
from faceparse.tables.format_1 import derived_columns
from faceparse.tables.schemas import SCHEMAS


def of_sources(rows: pa.Table, sources: Collection[str]) -> pa.Array:
    return pc.is_in(
        rows["source"], sources if isinstance(sources, pa.Array | pa.ChunkedArray) else pa.array(sources, pa.string())
    )


@dataclass
class Part:
    locations: dict[str, str]  # by table; a table in which it has no rows is absent
    format_1: str | None = None  # the id of its recipe, if it has not been migrated
    _derived: dict[str, dict[str, pa.Array]] = field(default_factory=dict, init=False)
    _groups_of: dict[str, dict[str, list[int]]] = field(default_factory=dict, init=False)  # by table and source
    _latest: dict[str, tuple[object, pa.Table]] = field(default_factory=dict, init=False)

    @contextmanager
    def _opened(self, table: str) -> Iterator[pq.ParquetFile]:
        try:
            with open_source(self.locations[table]) as file:
                yield pq.ParquetFile(file, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise FaceparseError(
                f"{self.locations[table]} is damaged: delete it and run `faceparse index` again"
            ) from error

    def _stored(self, table: str, columns: list[str]) -> pa.Table:
        if table not in self.locations:
            return SCHEMAS[table].empty_table().select(columns)
        with self._opened(table) as file:
            return file.read(columns, use_threads=False)

    def _group(self, table: str, file: pq.ParquetFile, group: int, columns: list[str]) -> pa.Table:
        stored = set(file.schema_arrow.names)
        rows = file.read_row_group(group, [name for name in columns if name in stored], use_threads=False)
        if stored.issuperset(columns):
            return rows
        if table not in self._derived:
            self._derived[table] = derived_columns(table, self._stored, self.format_1 or "")
        start, count = (
            sum(file.metadata.row_group(n).num_rows for n in range(group)),
            file.metadata.row_group(group).num_rows,
        )
        known = {name: array[start : start + count] for name, array in self._derived[table].items()}
        known |= dict(zip(rows.schema.names, rows.columns, strict=True))
        schema = pa.schema(map(SCHEMAS[table].field, columns))
        return pa.table([known[f.name] if f.name in known else pa.nulls(count, f.type) for f in schema], schema)

    def groups(self, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Every row in today's format, a row group at a time."""
        if table in self.locations:
            with self._opened(table) as file:
                for group in range(file.num_row_groups):
                    yield self._group(table, file, group, columns or SCHEMAS[table].names)

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        columns = columns or SCHEMAS[table].names
        return pa.concat_tables([SCHEMAS[table].empty_table().select(columns), *self.groups(table, columns)])

    def rows_of(self, table: str, source: str, columns: list[str] | None = None) -> pa.Table:
        """Reads only the row groups that hold the file, and keeps the latest, which the next photo likely shares."""
        columns = list(dict.fromkeys(["source", *(columns or SCHEMAS[table].names)]))
        if table not in self._groups_of:
            places: dict[str, list[int]] = {}
            for group, rows in enumerate(self.groups(table, ["source"])):
                for name in rows["source"].unique().to_pylist():
                    places.setdefault(name, []).append(group)
            self._groups_of[table] = places
        found = [SCHEMAS[table].empty_table().select(columns)]
        for group in self._groups_of[table].get(source, ()):
            if self._latest.get(table, (None,))[0] != (group, columns):
                with self._opened(table) as file:
                    self._latest[table] = (group, columns), self._group(table, file, group, columns)
            rows = self._latest[table][1]
            found.append(rows.take(np.flatnonzero(pc.equal(rows["source"], source))))
        return pa.concat_tables(found)
