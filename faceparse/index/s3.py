"""Objects on S3, through s3fs and the usual AWS settings. No listing is cached."""

import errno
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO

import s3fs
from aiohttp import ClientError
from botocore.exceptions import BotoCoreError, NoCredentialsError, PartialCredentialsError, ProfileNotFound

from faceparse.index.store import Item, StorageError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

BLOCK_BYTES = 1 << 20
BLOCKS_AHEAD = 4
BLOCKS_KEPT = 16  # a container's index, and audio stored apart from its video, are read again and again
UPLOAD_BYTES = 16 << 20


@contextmanager
def _plain_errors() -> Iterator[None]:
    """s3fs turns the server's answers into OSError, and lets the client's own failures through."""
    try:
        yield
    except (NoCredentialsError, PartialCredentialsError, ProfileNotFound) as error:
        raise StorageError(f"no S3 credentials ({error}): set AWS_PROFILE or the AWS access keys") from error
    except (BotoCoreError, ClientError) as error:
        raise OSError(errno.EIO, str(error)) from error


def _split(location: str) -> tuple[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return bucket, key


class S3:
    def __init__(self) -> None:
        retries = {"mode": "standard", "total_max_attempts": 5}
        self._fs = s3fs.S3FileSystem(
            use_listings_cache=False, skip_instance_cache=True, config_kwargs={"retries": retries}
        )
        self.readers = ThreadPoolExecutor(8, "s3")

    def call(self, method: str, location: str, **arguments: Any) -> dict[str, Any]:
        bucket, key = _split(location)
        with _plain_errors():
            return self._fs.call_s3(method, Bucket=bucket, Key=key, **arguments)

    def _pages(self, folder: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        bucket, key = _split(folder)
        while True:
            with _plain_errors():
                page = self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key and f"{key}/", **arguments)
            yield page
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def stat(self, source: str) -> Item:
        head = self.call("head_object", source)
        return Item(source, head["ContentLength"], head["ETag"].strip('"'))

    def walk(self, root: str) -> Iterator[Item]:
        bucket, key = _split(root)
        with suppress(FileNotFoundError, PermissionError):  # a policy may allow "photos/*" and forbid "photos"
            if key and (item := self.stat(root)).size:  # some servers show a folder as an empty object
                yield item
                return
        found = not key
        for page in self._pages(root):
            for entry in page.get("Contents", ()):
                found = True
                if not entry["Key"].endswith("/"):
                    yield Item(f"s3://{bucket}/{entry['Key']}", entry["Size"], entry["ETag"].strip('"'))
        if not found:
            yield self.stat(root)

    def names(self, folder: str) -> list[str]:
        keys = [entry["Key"] for page in self._pages(folder, Delimiter="/") for entry in page.get("Contents", ())]
        return [key.rpartition("/")[2] for key in keys if not key.endswith("/")]

    def open(self, source: str, size: int | None = None) -> io.RawIOBase:
        return _Object(self, source, self.stat(source).size if size is None else size)

    def read_range(self, source: str, start: int, end: int) -> bytes:
        with _plain_errors():
            data = self._fs.cat_file(source, start=start, end=end)
        if len(data) != end - start:
            raise OSError(errno.EIO, "the object changed while it was read")
        return data

    @contextmanager
    def writing(self, location: str) -> Iterator[BinaryIO]:
        with TemporaryDirectory(prefix="faceparse-") as folder:
            path = Path(folder, "upload")
            with path.open("wb") as file:
                yield file
            with _plain_errors():
                self._fs.put_file(str(path), location, chunksize=UPLOAD_BYTES, max_concurrency=2)

    def move(self, location: str, target: str) -> None:
        with _plain_errors():
            self._fs.cp_file(location, target)
        self.delete([location])

    def delete(self, locations: Sequence[str]) -> None:
        list(self.readers.map(lambda location: self.call("delete_object", location), locations))

    def arrow(self, location: str) -> tuple["FileSystem", str]:
        from pyarrow.fs import FSSpecHandler, PyFileSystem

        return PyFileSystem(FSSpecHandler(self._fs)), location.removeprefix("s3://")


class _Object(io.RawIOBase):
    """Fetches only the blocks that are read, and the next few while reading runs on in order.

    The first block is asked for on opening, so that a caller can open files ahead of need.
    """

    def __init__(self, store: S3, source: str, size: int) -> None:
        self._store, self._source, self._size = store, source, size
        self._position = self._block = self._run = 0
        self._blocks: dict[int, Future[bytes]] = {}  # least recently used first
        self._ask(0)

    def _ask(self, block: int) -> None:
        start = block * BLOCK_BYTES
        if start < self._size:
            end = min(start + BLOCK_BYTES, self._size)
            known = self._blocks.pop(block, None)
            self._blocks[block] = known or self._store.readers.submit(self._store.read_range, self._source, start, end)
        if len(self._blocks) > BLOCKS_KEPT:
            del self._blocks[next(iter(self._blocks))]

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        block, offset = divmod(self._position, BLOCK_BYTES)
        if block != self._block:
            self._run = self._run + 1 if block == self._block + 1 else 0
            self._block = block
        ahead = min(self._run + (offset + len(buffer)) * 2 // BLOCK_BYTES, BLOCKS_AHEAD)
        for wanted in range(block, block + ahead + 1):
            self._ask(wanted)
        data = memoryview(self._blocks[block].result())[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "seek before the start of the object")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
