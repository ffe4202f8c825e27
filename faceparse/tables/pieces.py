"""A piece is what one unit of work leaves under _work: its records, then a JSON list of its results.

Pieces outlive a killed job, and the next run takes them up in place of doing their work again.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np

from faceparse.storage.locations import open_source
from faceparse.storage.store import Item, failing_to
from faceparse.tables.layout import Layout, new_id
from faceparse.tables.result import Result

_LENGTH_BYTES = 8


class _NothingToKeep(Exception):
    """Abandons a piece, as when a unit only split a video into shards."""


class PieceWriter:
    def __init__(self, layout: Layout, file: BinaryIO) -> None:
        self._layout, self._file = layout, file
        self.results: list[Result] = []

    def write(self, result: Result, name: str, *arrays: np.ndarray) -> None:
        """Add a block to those of that name. A full disk must not pass for a fault of the file being read."""
        with failing_to(f"write to {self._layout.root}"):
            result.blocks.setdefault(name, []).append([self._file.tell(), *map(len, arrays)])
            self._file.writelines([array.tobytes() for array in arrays])


@contextmanager
def writing_piece(layout: Layout, key: str) -> Iterator[PieceWriter]:
    """`key` names the stage, and the settings, weights and release that made the rows."""
    name = f"piece-{new_id()}"
    with (
        suppress(_NothingToKeep),
        failing_to(f"write to {layout.root}"),
        layout.store.writing(layout.work(name)) as file,
    ):
        piece = PieceWriter(layout, file)
        yield piece
        if not piece.results:
            raise _NothingToKeep
        for result in piece.results:
            result.piece = name
        rows = [[getattr(result, name) for name in Result.__slots__] for result in piece.results]
        footer = json.dumps({"key": key, "results": rows}).encode()
        file.write(footer + len(footer).to_bytes(_LENGTH_BYTES))


def read_results(layout: Layout, name: str, key: str) -> list[Result]:
    """Nothing, if the piece is damaged or another job's."""
    try:
        with open_source(layout.work(name)) as file:
            end = file.seek(-_LENGTH_BYTES, 2)
            length = int.from_bytes(file.read())
            file.seek(end - length)
            footer = json.loads(file.read(length))
    except (OSError, ValueError):
        return []
    return [Result(Item(*item), *rest) for item, *rest in footer["results"]] if footer["key"] == key else []


class PieceReader:
    """Keeps the piece last used open."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._name: str | None = None
        self._file: BinaryIO | None = None

    def blocks(self, result: Result, name: str, *dtypes: np.dtype) -> Iterator[list[np.ndarray]]:
        for offset, *lengths in result.blocks.get(name, ()):
            if self._file is None or self._name != result.piece:
                self.close()
                self._name, self._file = result.piece, open_source(self._layout.work(str(result.piece)))
            self._file.seek(offset)
            wanted = zip(dtypes, lengths, strict=True)
            yield [np.frombuffer(bytearray(self._file.read(dtype.itemsize * n)), dtype, n) for dtype, n in wanted]

    def close(self) -> None:
        if self._file:
            self._file.close()
