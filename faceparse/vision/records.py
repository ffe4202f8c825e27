"""Rows as numpy records. A record's fields also declare the columns of its table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]


class Field(NamedTuple):
    """A column of single floats is null where the record has NaN, and one of integers where it is negative."""

    name: str
    kind: str
    shape: tuple[int, ...] = ()
    columns: tuple[str, ...] | None = None  # that its first axis is split into. None: one, of its own name. (): none
    names: tuple[str, ...] = ()  # of an integer's values, which makes it text, or of an array's items: a struct


def record_type(fields: Sequence[Field]) -> np.dtype:
    return np.dtype([field[:3] for field in fields], align=True)


def columns_of(records: Records, fields: Sequence[Field]) -> Iterator[tuple[str, Field, np.ndarray]]:
    """Each column's name, its field, and a view of its values."""
    for field in fields:
        values = records[field.name]
        for at, name in enumerate((field.name,) if field.columns is None else field.columns):
            yield name, field, values[:, at] if field.columns and field.shape else values


def concatenate(arrays: Iterable[Records], dtype: np.dtype) -> Records:
    """np.concatenate compares dtypes field by field for each array, which costs more than copying a small one."""
    return np.frombuffer(bytearray().join([array.tobytes() for array in arrays]), dtype)
