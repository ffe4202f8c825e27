"""A piece is what one unit of work leaves under _work: its records, then a JSON list of its results.

Pieces outlive a killed job, and the next run takes them up in place of doing their work again.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np

from faceparse.faces import FACE, Faces, concatenate
from faceparse.index.layout import Layout, new_id
from faceparse.index.records import EXTENT, FRAME, Records, instants, merged, sightings
from faceparse.index.result import Result
from faceparse.index.storage import open_source
from faceparse.index.store import Item, StorageError, cause

CHUNK_ROWS = 4096  # frames and faces held in memory at once
_LENGTH_BYTES = 8


@contextmanager
def index_errors(layout: Layout) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write the index {layout.root}: {cause(error)}") from error


class _NothingToKeep(Exception):
    """Abandons a piece, as when a unit only split a video into shards."""


class PieceWriter:
    def __init__(self, layout: Layout, name: str, file: BinaryIO) -> None:
        self._layout, self.name, self._file = layout, name, file
        self.results: list[Result] = []

    def write(self, *blocks: bytes) -> int:
        """Returns the offset. A full disk must not pass for a fault of the file being read."""
        with index_errors(self._layout):
            offset = self._file.tell()
            self._file.writelines(blocks)
        return offset


@contextmanager
def writing_piece(layout: Layout, key: str) -> Iterator[PieceWriter]:
    """`key` names the settings, weights and code that made the rows."""
    name = f"piece-{new_id()}"
    with suppress(_NothingToKeep), index_errors(layout), layout.store.writing(layout.work(name)) as file:
        piece = PieceWriter(layout, name, file)
        yield piece
        if not piece.results:
            raise _NothingToKeep
        for result in piece.results:
            result.piece = name
        rows = [[getattr(result, name) for name in Result.__slots__] for result in piece.results]
        footer = json.dumps({"key": key, "results": rows}).encode()
        piece.write(footer, len(footer).to_bytes(_LENGTH_BYTES))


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


class Recorder:
    """Writes one shard's frames to a piece, a chunk at a time, and notes in `result` where they lie."""

    def __init__(self, piece: PieceWriter, result: Result) -> None:
        self._piece, self._result = piece, result
        self._frames: list[tuple[float, ...]] = []
        self._faces: list[bytes] = []
        self._tracks: list[Records] = []
        self._shots: list[Records] = []
        self._rows = self._shot = 0

    def add(self, frame: int, time_s: float, decode_ms: float, faces: Faces, cut: bool, ms: Sequence[float]) -> None:
        self._shot += cut
        self._frames.append((frame, time_s, self._shot, len(faces), decode_ms, *ms))
        self._faces.append(faces.tobytes())
        self._rows += 1 + len(faces)
        if self._rows >= CHUNK_ROWS:
            self._flush()

    def _flush(self) -> None:
        frames, face_bytes = np.array(self._frames, FRAME), b"".join(self._faces)
        faces = np.frombuffer(face_bytes, FACE)
        self._result.chunks.append((self._piece.write(frames.tobytes(), face_bytes), len(frames), len(faces)))
        self._result.faces += len(faces)
        if self._result.kind == "video":
            self._tracks.append(merged(sightings(frames, faces), "track_id"))
            self._shots.append(merged(instants(frames), "shot"))
        self._frames, self._faces, self._rows = [], [], 0

    def finish(self) -> None:
        if self._frames:
            self._flush()
        if self._shots:
            tracks = merged(concatenate(self._tracks, EXTENT), "track_id")
            shots = merged(concatenate(self._shots, EXTENT), "shot")
            self._result.extents = self._piece.write(tracks.tobytes(), shots.tobytes()), len(tracks), len(shots)


class PieceReader:
    """Reads results' records, keeping the piece last used open."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._name: str | None = None
        self._file: BinaryIO | None = None

    def chunks(self, result: Result) -> Iterator[tuple[Records, Faces]]:
        for offset, frames, faces in result.chunks:
            yield self._read(result, offset, (FRAME, frames), (FACE, faces))

    def extents(self, result: Result) -> tuple[Records, Records]:
        """Tracks and shots."""
        offset, tracks, shots = result.extents
        return self._read(result, offset, (EXTENT, tracks), (EXTENT, shots))

    def _read(self, result: Result, offset: int, *wanted: tuple[np.dtype, int]) -> tuple[Records, Records]:
        if self._file is None or self._name != result.piece:
            self.close()
            self._name, self._file = result.piece, open_source(self._layout.work(str(result.piece)))
        self._file.seek(offset)
        first, second = (np.frombuffer(bytearray(self._file.read(d.itemsize * n)), d, n) for d, n in wanted)
        return first, second

    def close(self) -> None:
        if self._file:
            self._file.close()
