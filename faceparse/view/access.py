"""Reach an index's rows, the files they describe, and the place for an output."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa
import pyarrow.dataset as ds

from faceparse.errors import FaceparseError
from faceparse.index.reading import Index, open_index
from faceparse.index.storage import Location, open_source, stat, store_for
from faceparse.index.store import cause

Answer = TypeVar("Answer")
Row = dict[str, Any]
_ATTEMPTS = 4


def ask(location: Location, question: Callable[[Index], Answer]) -> Answer:
    """A running job may replace a part between the listing and the reading; then ask again."""
    attempts = _ATTEMPTS
    while True:
        index, attempts = open_index(location), attempts - 1
        try:
            return question(index)
        except (OSError, pa.ArrowInvalid) as error:
            if not attempts or not isinstance(error, FileNotFoundError):
                raise FaceparseError(f"cannot read {index.location}: {cause(error)}") from error


def files_of(index: Index, where: ds.Expression | None = None) -> pa.Table:
    """Rows of `files`, each with the path of its part as `__filename`."""
    return index.files.to_table([*index.files.schema.names, "__filename"], filter=where)


def rows_of(table: ds.FileSystemDataset, files: Collection[Row]) -> ds.Dataset:
    """A file's rows lie in the part that has the same name as its part of `files`, so no other part is opened."""
    names = {file["__filename"].rpartition("/")[2] for file in files}
    parts = [part for part in table.get_fragments() if part.path.rpartition("/")[2] in names]
    sources = pa.array([file["source"] for file in files], pa.string())
    return ds.FileSystemDataset(parts, table.schema, table.format, table.filesystem).filter(
        ds.field("source").isin(sources)
    )


@contextmanager
def opening(file: Row) -> Iterator[BinaryIO]:
    """The source of a row of `files`, if it is still what was indexed."""
    source = file["source"]
    try:
        now = stat(source)
        if (now.size, now.stamp) != (file["size_bytes"], file["stamp"]):
            raise FaceparseError(f"{source} has changed since it was indexed: index it again")
        with open_source(source) as opened:
            yield opened
    except FileNotFoundError as error:
        raise FaceparseError(f"{source} has been moved or deleted since it was indexed") from error
    except OSError as error:
        raise FaceparseError(f"cannot read {source}: {cause(error)}") from error


@contextmanager
def writing(output: str) -> Iterator[BinaryIO]:
    """The file appears whole or not at all."""
    try:
        with store_for(output).writing(output) as file:
            yield file
    except OSError as error:
        raise FaceparseError(f"cannot write {output}: {cause(error)}") from error
