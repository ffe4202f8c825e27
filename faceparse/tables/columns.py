"""Records to Arrow and back, a column at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.vision.records import Field, Records, columns_of


def _lists(rows: np.ndarray) -> pa.Array:
    kind = pa.list_(pa.field("element", pa.from_numpy_dtype(rows.dtype), nullable=False))
    return pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1], rows.ravel(), kind)


def _array(field: Field, values: np.ndarray) -> pa.Array:
    if values.ndim > 1:
        return pa.StructArray.from_arrays(list(values.T), field.names) if field.names else _lists(values)
    if field.names:
        return pa.array(field.names).take(values)
    return pa.array(values, mask=np.isnan(values) if values.dtype.kind == "f" else values < 0)


def arrays_of(records: Records, fields: Sequence[Field]) -> dict[str, pa.Array]:
    return {name: _array(field, values) for name, field, values in columns_of(records, fields)}


def records_of(table: pa.Table, fields: Sequence[Field], dtype: np.dtype) -> Records:
    """Fields that have no column in the table are zero."""
    records = np.zeros(len(table), dtype)
    for name, field, values in columns_of(records, fields):
        if name not in table.schema.names or not len(table):
            continue
        column = table[name].combine_chunks()
        if values.ndim > 1:
            items = np.column_stack(column.flatten()) if field.names else column.flatten().to_numpy()
            values[:] = items.reshape(values.shape)
        elif field.names:
            values[:] = pc.index_in(column, pa.array(field.names)).fill_null(0)
        else:
            missing = {"f": np.nan, "i": -1, "b": False}[values.dtype.kind]
            values[:] = column.fill_null(missing).to_numpy(zero_copy_only=False)
    return records
