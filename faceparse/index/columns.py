"""Records to Arrow, a column at a time.

Arrays are built from buffers because `pyarrow.array` imports pandas where it is installed, which takes a worker longer
than writing most parts does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from faceparse.faces import STAGES, Faces
from faceparse.index.records import Records
from faceparse.index.schemas import ANGLES, BOX, SCHEMAS, TIMINGS


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _array(values: np.ndarray, kind: pa.DataType, valid: np.ndarray | None = None) -> pa.Array:
    validity = None if valid is None else _bits(valid)
    if pa.types.is_struct(kind):
        children = [_array(column, field.type) for column, field in zip(values.T, kind, strict=True)]
        return pa.Array.from_buffers(kind, len(values), [validity], children=children)
    if pa.types.is_list(kind):
        offsets = pa.py_buffer(np.arange(len(values) + 1, dtype=np.int32) * values.shape[1])
        items = _array(values.ravel(), kind.value_type)
        return pa.Array.from_buffers(kind, len(values), [validity, offsets], children=[items])
    if pa.types.is_boolean(kind):
        return pa.Array.from_buffers(kind, len(values), [validity, _bits(values)])
    dtype = f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}"
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values, dtype))])


def _from_list(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    valid = np.array([value is not None for value in values], bool)
    if not pa.types.is_string(kind):
        return _array(np.array([value or 0 for value in values]), kind, valid)
    texts = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    return pa.Array.from_buffers(kind, len(texts), [_bits(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))])


def _texts(choices: Sequence[str], indices: np.ndarray) -> pa.Array:
    return _from_list(choices, pa.string()).take(_array(indices, pa.int32()))


def _table(table: str, records: Records, sources: Sequence[str], owners: np.ndarray, **given: Any) -> pa.Table:
    """A column that is not given is the records' field of its name."""
    columns = [_texts(sources, owners)]
    for field in list(SCHEMAS[table])[1:]:
        column = given[field.name] if field.name in given else records[field.name]
        columns.append(column if isinstance(column, pa.Array) else _array(column, field.type))
    return pa.Table.from_arrays(columns, schema=SCHEMAS[table])


def frames_table(frames: Records, sources: Sequence[str], owners: np.ndarray) -> pa.Table:
    """`owners` gives each row's place in `sources`."""
    return _table("frames", frames, sources, owners, total_ms=sum(frames[name] for name in TIMINGS[:-1]))


def faces_table(faces: Faces, frames: Records, sources: Sequence[str], frame_owners: np.ndarray) -> pa.Table:
    frame = np.repeat(np.arange(len(frames)), frames["faces"])
    angles = zip(ANGLES, faces["angles"].T, strict=True)
    return _table(
        "faces",
        faces,
        sources,
        frame_owners[frame],
        frame=frames["frame"][frame],
        time_s=frames["time_s"][frame],
        track_id=_array(faces["track"], pa.int32(), faces["track"] >= 0),
        stage=_texts(STAGES, faces["stage"]),
        landmarks_x=faces["landmarks"][:, 0],
        landmarks_y=faces["landmarks"][:, 1],
        **dict(zip(BOX, faces["box"].T, strict=True)),
        **{name: _array(values, pa.float32(), ~np.isnan(values)) for name, values in angles},
    )


def extents_table(table: str, extents: Records, sources: Sequence[str], owners: np.ndarray) -> pa.Table:
    box = {f"best_{name}": column for name, column in zip(BOX, extents["best_box"].T, strict=True)}
    return _table(table, extents, sources, owners, **box)


def files_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    schema = SCHEMAS["files"]
    columns = [_from_list([row[field.name] for row in rows], field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)
