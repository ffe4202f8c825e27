"""Local and mounted files."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote_to_bytes

from faceparse.index.store import Item, cause

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

FILE_URI = "file://"
UNFINISHED = ".tmp"
_READ_AHEAD_BYTES = 4 << 20


def source_of(path: str) -> str:
    """An absolute path as it stands or, where its bytes are not UTF-8 and Parquet cannot hold it, as a URI."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        return Path(path).as_uri()


def path_of(source: str) -> str:
    return os.fsdecode(unquote_to_bytes(source[len(FILE_URI) :]) if source.startswith(FILE_URI) else source.encode())


def _item(path: str, status: os.stat_result) -> Item:
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1  # a pipe or a device, which must not be opened
    return Item(source_of(path), size, str(status.st_mtime_ns))


class Disk:
    def stat(self, source: str) -> Item:
        path = path_of(source)
        return _item(path, Path(path).stat())

    def walk(self, root: str) -> Iterator[Item]:
        path = path_of(root)
        status = Path(path).stat()
        return self._under(path, status, ()) if stat.S_ISDIR(status.st_mode) else iter([_item(path, status)])

    def _under(self, folder: str, status: os.stat_result, above: tuple[os.stat_result, ...]) -> Iterator[Item]:
        if any(os.path.samestat(status, ancestor) for ancestor in above):  # a link back up the tree
            return
        try:
            paths = sorted(entry.path for entry in os.scandir(folder))
        except OSError as error:
            yield Item(source_of(folder), 0, "", f"cannot list the folder: {cause(error)}")
            return
        for path in paths:
            try:
                found = os.stat(path)  # noqa: PTH116  (a Path for each file doubles the time of a listing)
            except OSError as error:
                yield Item(source_of(path), 0, "", cause(error))
                continue
            if stat.S_ISDIR(found.st_mode):
                yield from self._under(path, found, (*above, status))
            else:
                yield _item(path, found)

    def names(self, folder: str) -> list[str]:
        try:
            return [entry.name for entry in os.scandir(path_of(folder))]
        except FileNotFoundError:
            return []

    def open(self, source: str, size: int | None = None) -> FileIO:
        """As on S3, the first bytes are on their way when this returns."""
        file = FileIO(path_of(source))
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # only advice
                os.posix_fadvise(file.fileno(), 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
        return file

    @contextmanager
    def writing(self, location: str) -> Iterator[BinaryIO]:
        unfinished = Path(path_of(location + UNFINISHED))
        try:
            with unfinished.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path_of(location))
        finally:
            unfinished.unlink(missing_ok=True)

    def move(self, location: str, target: str) -> None:
        path = Path(path_of(target))
        path.parent.mkdir(exist_ok=True)
        Path(path_of(location)).replace(path)
        with suppress(OSError):  # so that moves outlast a power cut in their order; not every system can sync a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def delete(self, locations: Sequence[str]) -> None:
        for location in locations:
            Path(path_of(location)).unlink(missing_ok=True)

    def arrow(self, location: str) -> tuple["FileSystem", str]:
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), path_of(location)
