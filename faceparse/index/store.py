"""What faceparse needs of a place that holds files. Names are never read as patterns."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from io import RawIOBase
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

from faceparse.errors import FaceparseError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


class StorageError(FaceparseError):
    """The storage as a whole cannot be used, so the job stops and does not blame a file."""


class Item(NamedTuple):
    """One version of one file."""

    source: str
    size: int
    stamp: str  # modification time in nanoseconds, or ETag
    error: str | None = None  # why it could not be listed


class Store(Protocol):
    """Every method takes whole locations, and raises OSError for a fault of one file."""

    def stat(self, source: str) -> Item: ...

    def walk(self, root: str) -> Iterator[Item]:
        """The file `root`, or every file under it."""

    def names(self, folder: str) -> list[str]:
        """What is directly in a folder; nothing if there is no such folder."""

    def open(self, source: str, size: int | None = None) -> RawIOBase: ...

    def writing(self, location: str) -> AbstractContextManager[BinaryIO]:
        """The file appears whole when the block ends, or not at all."""

    def move(self, location: str, target: str) -> None:
        """Readers of `target` meet its old content or its new, never a mix."""

    def delete(self, locations: Sequence[str]) -> None:
        """Files that are already gone are no error."""

    def arrow(self, location: str) -> tuple["FileSystem", str]:
        """The filesystem and path by which Arrow reads a location."""


def cause(error: BaseException) -> str:
    """One line of valid UTF-8."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    if not isinstance(error, OSError | FaceparseError):
        text = f"{type(error).__name__}: {text}"
    return " ".join(text.encode(errors="backslashreplace").decode().split())
