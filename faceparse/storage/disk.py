"""Local and mounted files."""

import os
import re
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote_to_bytes

from faceparse.storage.store import Item, Unwanted
from faceparse.wording import cause

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

FILE_URI = "file://"
UNFINISHED = re.compile(r"\.faceparse-[0-9a-f]{24}\.tmp")  # a file that is being written
_READ_AHEAD_BYTES = 4 << 20


def source_of(path: str) -> str:
    """An absolute path as it stands or, where its bytes are not UTF-8 and Parquet cannot hold it, as a URI."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        return Path(path).as_uri()


def path_of(source: str) -> str:
    return os.fsdecode(unquote_to_bytes(source[len(FILE_URI) :]) if source.startswith(FILE_URI) else source.encode())


def _item(path: str, status: os.stat_result, real: str | None = None) -> Item:
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1  # a pipe or a device, which must not be opened
    return Item(source_of(path), size, str(status.st_mtime_ns), real=source_of(real) if real and real != path else None)


def _under(folder: str, real: str, unwanted: Unwanted, above: set[str]) -> Iterator[Item]:
    if real in above:  # a link back up the tree
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield Item(source_of(folder), 0, "", f"cannot list the folder: {cause(error)}")
        return
    for entry in entries:
        try:
            is_folder = entry.is_dir()
            if unwanted(entry.path + "/" * is_folder):
                continue
            target = os.path.realpath(entry.path) if entry.is_symlink() else f"{real.rstrip('/')}/{entry.name}"
            if is_folder:
                yield from _under(entry.path, target, unwanted, above | {real})
            else:
                yield _item(entry.path, entry.stat(), target)
        except OSError as error:
            yield Item(source_of(entry.path), 0, "", cause(error))


class Disk:
    def stat(self, source: str) -> Item:
        path = path_of(source)
        return _item(path, Path(path).stat())

    def walk(self, root: str, unwanted: Unwanted = lambda _: False) -> Iterator[Item]:
        path = path_of(root)
        status, real = Path(path).stat(), os.path.realpath(path)
        return (
            _under(path, real, unwanted, set()) if stat.S_ISDIR(status.st_mode) else iter([_item(path, status, real)])
        )

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(path_of(folder)) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # a broken link, or deleted just now
                    sizes[entry.name] = -1
                    sizes[entry.name] = entry.stat().st_size if entry.is_file() else -1
        return sizes

    def open(self, source: str, size: int | None = None) -> FileIO:
        """As on S3, the first bytes are on their way when this returns."""
        file = FileIO(path_of(source))
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # only advice
                os.posix_fadvise(file.fileno(), 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
        return file

    @contextmanager
    def writing(self, location: str) -> Iterator[BinaryIO]:
        unfinished = Path(path_of(location)).with_name(f".faceparse-{secrets.token_hex(12)}.tmp")
        try:
            with unfinished.open("xb+") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path_of(location))
        finally:
            unfinished.unlink(missing_ok=True)

    def move(self, location: str, target: str) -> None:
        path = Path(path_of(target))
        path.parent.mkdir(parents=True, exist_ok=True)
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
