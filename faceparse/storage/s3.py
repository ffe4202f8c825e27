"""Objects on S3, through s3fs and the usual AWS settings. No listing is cached."""

import errno
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, BinaryIO

from faceparse.storage.s3_client import Client, Refusal, split
from faceparse.storage.store import Item, Unwanted

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

BLOCK_BYTES = 1 << 20
BLOCKS_AHEAD = 4
BLOCKS_KEPT = 16  # a container's index, and audio stored apart from its video, are read again and again
UPLOAD_BYTES = 16 << 20
_MOST_COPIED_BYTES = 5 << 30  # in one request


class S3:
    def __init__(self) -> None:
        self.client = Client()
        self.call = self.client.call
        self.readers = ThreadPoolExecutor(8, "s3")

    def _pages(self, folder: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self.call("list_objects_v2", folder + "/", **arguments))
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def head(self, source: str) -> dict[str, Any]:
        try:
            return self.call("head_object", source)
        except (PermissionError, Refusal):  # the answer to a HEAD has no body to give the cause, such as an expired key
            self.call("get_object", source, Range="bytes=0-0")
            raise

    def stat(self, source: str) -> Item:
        head = self.head(source)
        return Item(source, head["ContentLength"], head["ETag"].strip('"'))

    def walk(self, root: str, unwanted: Unwanted = lambda _: False) -> Iterator[Item]:
        bucket, key = split(root)
        with suppress(FileNotFoundError, PermissionError):  # a policy may allow "photos/*" and forbid "photos"
            if key and (item := self.stat(root)).size:  # some servers show a folder as an empty object
                yield item
                return

        @cache
        def in_unwanted(folder: str) -> bool:
            return len(folder) > len(root) and (in_unwanted(folder.rpartition("/")[0]) or unwanted(folder + "/"))

        found = not key
        for page in self._pages(root):
            for entry in page.get("Contents", ()):
                found, source = True, f"s3://{bucket}/{entry['Key']}"
                if not (source.endswith("/") or in_unwanted(source.rpartition("/")[0]) or unwanted(source)):
                    yield Item(source, entry["Size"], entry["ETag"].strip('"'))
        if not found:
            yield self.stat(root)

    def sizes(self, folder: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for page in self._pages(folder, Delimiter="/"):
            sizes |= {entry["Prefix"][:-1].rpartition("/")[2]: -1 for entry in page.get("CommonPrefixes", ())}
            sizes |= {entry["Key"].rpartition("/")[2]: entry["Size"] for entry in page.get("Contents", ())}
        return {name: size for name, size in sizes.items() if name}

    def open(self, source: str, size: int | None = None) -> io.RawIOBase:
        return _Object(self, source, self.stat(source).size if size is None else size)

    def read_range(self, source: str, start: int, end: int) -> bytes:
        data = self.call("get_object", source, Range=f"bytes={start}-{end - 1}")["Body"]
        if len(data) != end - start:
            raise OSError(errno.EIO, "the object changed while it was read")
        return data

    @contextmanager
    def writing(self, location: str) -> Iterator[BinaryIO]:
        with TemporaryFile() as file:
            yield file
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            if size <= UPLOAD_BYTES:
                self.call("put_object", location, Body=file.read())
            else:
                step = max(UPLOAD_BYTES, size // 9000)  # S3 takes at most 10,000 parts
                self._in_parts(location, "upload_part", ({"Body": file.read(step)} for _ in range(0, size, step)))

    def _in_parts(self, location: str, method: str, parts: Iterator[dict[str, Any]]) -> None:
        upload = {"UploadId": self.call("create_multipart_upload", location)["UploadId"]}
        try:
            done = []
            for number, part in enumerate(parts, 1):
                answer = self.call(method, location, PartNumber=number, **upload, **part)
                done.append({"PartNumber": number, "ETag": answer.get("CopyPartResult", answer)["ETag"]})
            self.call("complete_multipart_upload", location, MultipartUpload={"Parts": done}, **upload)
        except OSError:
            with suppress(OSError):
                self.call("abort_multipart_upload", location, **upload)
            raise

    def move(self, location: str, target: str) -> None:
        origin = {"CopySource": dict(zip(("Bucket", "Key"), split(location), strict=True))}
        size, step = self.stat(location).size, _MOST_COPIED_BYTES
        if size <= step:
            self.call("copy_object", target, **origin)
        else:
            ranges = (f"bytes={start}-{min(start + step, size) - 1}" for start in range(0, size, step))
            self._in_parts(target, "upload_part_copy", (origin | {"CopySourceRange": each} for each in ranges))
        self.delete([location])

    def delete(self, locations: Sequence[str]) -> None:
        def delete(location: str) -> None:
            with suppress(FileNotFoundError):
                self.call("delete_object", location)

        list(self.readers.map(delete, locations))

    def arrow(self, location: str) -> tuple["FileSystem", str]:
        from pyarrow.fs import FSSpecHandler, PyFileSystem

        return PyFileSystem(FSSpecHandler(self.client.filesystem(location))), location.removeprefix("s3://")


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
