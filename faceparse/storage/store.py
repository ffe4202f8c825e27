"""What faceparse needs of a place that holds files. Names are never read as patterns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import RawIOBase
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

from faceparse.errors import FaceparseError
from faceparse.wording import cause

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

Unwanted = Callable[[str], bool]  # takes a location, which ends in "/" for a folder


class StorageError(FaceparseError):
    """The storage as a whole cannot be used, so the job stops and does not blame a file."""


class _Outage:
    """Whether this process is waiting for a server, so that a job can say so and not take it for a hang."""

    _noted_at = float("-inf")

    def note(self) -> None:
        self._noted_at = time.monotonic()

    @property
    def lasts(self) -> bool:
        return time.monotonic() - self._noted_at < 6


OUTAGE = _Outage()


class Item(NamedTuple):
    """One version of one file."""

    source: str
    size: int
    stamp: str  # modification time in nanoseconds, or ETag
    error: str | None = None  # why it could not be listed
    real: str | None = None  # where it lies, if `source` reaches it through a link
    task: str = ""  # whatever else a stage needs to know about this file

    @property
    def version(self) -> tuple[int, str]:
        """As the `files` table records it."""
        return max(self.size, 0), self.stamp


class Store(Protocol):
    """Every method takes whole locations, and raises OSError for a fault of one file."""

    def stat(self, source: str) -> Item:
        """A folder, a pipe or a device has the size -1."""

    def walk(self, root: str, unwanted: Unwanted = ...) -> Iterator[Item]:
        """The file `root`, or every file under it that is not unwanted or in an unwanted folder."""

    def sizes(self, folder: str) -> dict[str, int]:
        """What is directly in a folder, by name; nothing if there is no such folder."""

    def open(self, source: str, size: int | None = None) -> RawIOBase: ...

    def writing(self, location: str) -> AbstractContextManager[BinaryIO]:
        """The file appears whole when the block ends, or not at all."""

    def move(self, location: str, target: str) -> None:
        """Readers of `target` meet its old content or its new, never a mix."""

    def delete(self, locations: Sequence[str]) -> None:
        """Files that are already gone are no error."""

    def arrow(self, location: str) -> tuple["FileSystem", str]:
        """The filesystem and path by which Arrow reads a location."""


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    """An OSError within is the job's, not an input's: "cannot ACTION: cause"."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot {action}: {cause(error)}") from error
