"""For stages that write files for the user: each is staged under _work, and moved into place when it is committed."""

import hashlib
import io
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from faceparse.storage.store import Item, failing_to
from faceparse.tables.layout import Layout, new_id, staged_name
from faceparse.tables.pieces import PieceReader
from faceparse.tables.result import Result, file_row

if TYPE_CHECKING:
    from faceparse.tables.staging import PartWriter

SmallFile = tuple[str, dict[str, Any], bytes]  # its path, its details and its content
_SAVED_AT_ONCE = 8


def made_with(recipe_id: str, item: Item) -> str:
    """Names all that decides a file's outputs. Which part of an index holds its rows does not."""
    task = {key: value for key, value in json.loads(item.task).items() if key != "part"}
    return hashlib.sha256(json.dumps([recipe_id, task], sort_keys=True).encode()).hexdigest()[:16]


class _Guarded(io.RawIOBase):
    """A full disk must not pass for a fault of the file being read."""

    def __init__(self, file: BinaryIO, action: str) -> None:
        self._file, self._action = file, action

    def write(self, data: Any) -> int:
        with failing_to(self._action):
            return self._file.write(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with failing_to(self._action):
            return self._file.seek(offset, whence)

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class Writer:
    def __init__(self, layout: Layout, recipe_id: str) -> None:
        self._layout, self._recipe_id = layout, recipe_id

    @contextmanager
    def output(self, result: Result, path: str, details: dict[str, Any]) -> Iterator[BinaryIO]:
        """A seekable file that is to lie at `path` below the output folder. `details` may be filled in meanwhile."""
        staged, action = staged_name("output", new_id()), f"write to {self._layout.root}"
        with ExitStack() as stack:
            with failing_to(action):
                file = stack.enter_context(self._layout.store.writing(self._layout.work(staged)))
            yield _Guarded(file, action)  # type: ignore[misc]
            with failing_to(action):
                size = file.seek(0, io.SEEK_END)
                stack.close()
        result.outputs.append({"staged": staged, "path": path, "size_bytes": size, "details": json.dumps(details)})

    def save_all(self, result: Result, files: Iterable[SmallFile]) -> None:
        """Several at a time, since each waits for a disk's sync or a bucket's answer."""

        def save(path: str, details: dict[str, Any], content: bytes) -> Result:
            with self.output(own := Result(result.item), path, details) as output:
                output.write(content)
            return own

        saving: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(_SAVED_AT_ONCE) as pool:
            for file in files:
                saving.append(pool.submit(save, *file))
                if len(saving) > _SAVED_AT_ONCE:
                    result.outputs += saving.popleft().result().outputs
            result.outputs += [output for future in saving for output in future.result().outputs]

    def merge(self, shards: list[Result], pieces: PieceReader, part: "PartWriter", tick: Callable[[], None]) -> int:
        (result,) = shards
        part.add_row("files", row := file_row(shards, made_with(self._recipe_id, result.item)))
        for output in result.outputs:
            part.add_row("outputs", output | {"source": result.item.source})
        tick()
        return row.get("faces", 0)
