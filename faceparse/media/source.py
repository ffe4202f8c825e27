"""The caller's file as the decoders see it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


class Source:
    """A view of a file with its own position and no name, so that formats are told by content alone.

    Decoders report a failed read as bad data, or swallow it. `reading` raises the file's own error instead: a lost
    connection is worth another try, and damage is not.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, io.SEEK_END)
        self._file = file
        self._position = 0
        self._failure: Exception | None = None

    def read(self, count: int = -1) -> bytes:
        left = self.size - self._position
        data = self.read_at(self._position, left if count < 0 else min(count, left))
        self._position += len(data)
        return data

    def read_at(self, position: int, count: int) -> bytes:
        if count <= 0 or not 0 <= position < self.size:
            return b""
        try:
            self._file.seek(position)
            return self._file.read(count)
        except Exception as error:
            self._failure = error
            raise

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._failure is not None:
                raise self._failure
