"""The only writer of an index's tables, and the protocol that keeps them right whenever the job is killed.

Workers write only under _work. The lock's holder moves whole parts into the tables, `files` last, so a part of another
table counts only once `files` has a part of that id, and the next job deletes those that have none. A file's old rows
are gone before its new rows are made, so no reader meets a row twice.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from faceparse.errors import FaceparseError
from faceparse.faces import FACE
from faceparse.index.layout import EMPTY_PART, METADATA, PART, Layout, new_id
from faceparse.index.lock import locked
from faceparse.index.parts import parquet_writer
from faceparse.index.pieces import index_errors, read_results
from faceparse.index.reading import read_metadata
from faceparse.index.result import Result
from faceparse.index.schemas import FORMAT_VERSION, SCHEMAS
from faceparse.index.storage import open_source

ROW_TABLES = [table for table in SCHEMAS if table != "files"]


class Entry(NamedTuple):
    """A committed file."""

    size: int
    stamp: str
    status: str
    retry: bool
    part_id: str


class Identity(NamedTuple):
    """What decides the rows."""

    settings: dict[str, Any]  # by dotted key
    fingerprint: str
    version: str  # recorded, but a new release may add to an index

    @property
    def key(self) -> str:
        """What a piece must have been made with, to be taken up."""
        return hashlib.sha256(json.dumps([self, FACE.descr], sort_keys=True).encode()).hexdigest()


@contextmanager
def open_ledger(layout: Layout, identity: Identity, overwrite: bool) -> Iterator["Ledger"]:
    """Take the lock, and refuse what cannot be added to. Nothing changes before `Ledger.prepare`."""
    with index_errors(layout):
        foreign = _foreign(layout)
        if foreign and read_metadata(layout) is None:
            raise FaceparseError(f"{foreign} is not faceparse's and is in the way of a table: choose another --output")
        with locked(layout) as check:
            if (metadata := read_metadata(layout)) and not overwrite:
                _refuse_other(layout, metadata, identity)
            elif not overwrite and layout.part_ids("files"):
                raise FaceparseError(f"{layout.at(METADATA)} is missing: restore it, or start again with --overwrite")
            yield Ledger(layout, identity, check, fresh=overwrite or not metadata)


def _foreign(layout: Layout) -> str | None:
    names = ((table, name) for table in SCHEMAS for name in layout.store.names(layout.at(table)))
    return next((layout.at(table, name) for table, name in names if name[0] != "." and not PART.fullmatch(name)), None)


def _refuse_other(layout: Layout, metadata: dict[str, Any], identity: Identity) -> None:
    old = metadata["settings"]
    changes = [
        f"{key} = {json.dumps(old[key])}, not {json.dumps(value)}"
        for key, value in identity.settings.items()
        if old.get(key, value) != value
    ]
    if changes or metadata["fingerprint"] != identity.fingerprint:
        raise FaceparseError(
            f"{layout.root} was made with {'; '.join(changes[:3]) or 'other weights'}: "
            "choose another --output, or replace it with --overwrite"
        )


class Ledger:
    def __init__(self, layout: Layout, identity: Identity, check_lock: Callable[[], None], fresh: bool) -> None:
        self.layout, self.key, self.fresh = layout, identity.key, fresh
        self._identity, self._check_lock = identity, check_lock
        self._leftovers: set[str] = set()

    def _move(self, location: str, target: str) -> None:
        self._check_lock()
        self.layout.store.move(location, target)

    def _delete(self, locations: Iterable[str]) -> None:
        self._check_lock()
        self.layout.store.delete(list(locations))

    def prepare(self, keep: str = "") -> None:
        """Finish or undo what a killed job left, and make every table readable. `keep` is this job's under _work."""
        layout = self.layout
        if self.fresh:
            self._delete(layout.part("files", part_id) for part_id in layout.part_ids("files"))
            self.sweep({keep})
        committed = layout.part_ids("files")
        for table in SCHEMAS:
            self._delete(layout.part(table, part_id) for part_id in layout.part_ids(table) - committed)
            if self.fresh or EMPTY_PART not in layout.store.names(layout.at(table)):
                self._write(table, layout.at(table, EMPTY_PART), [])
        for name in layout.scratch():
            if name.startswith("evicting-") and (part_id := name.removeprefix("evicting-")) in committed:
                self._keep_only(part_id, set(self._read_files(part_id)["source"]))
            if name.startswith("piece-") and "." not in name:
                self._leftovers.add(name)
        self.sweep({keep, *self._leftovers})
        if self.fresh:
            staged = layout.staged("json", new_id())
            layout.write_json(staged, {"format_version": FORMAT_VERSION, **self._identity._asdict()})
            self._move(staged, layout.at(METADATA))

    def _write(self, table: str, target: str, batches: Iterable[pa.RecordBatch]) -> None:
        staged = self.layout.staged(table, new_id())
        with parquet_writer(self.layout, staged, table) as writer:
            for batch in batches:
                writer.write_batch(batch)
        self._move(staged, target)

    @contextmanager
    def _reading(self, table: str, part_id: str) -> Iterator[pq.ParquetFile]:
        location = self.layout.part(table, part_id)
        try:
            with open_source(location) as file:
                yield pq.ParquetFile(file, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise FaceparseError(
                f"{location} is damaged: delete {self.layout.part('files', part_id)} and rerun"
            ) from error

    def _read_files(self, part_id: str) -> dict[str, list[Any]]:
        with self._reading("files", part_id) as part:
            return part.read(["source", "size_bytes", "stamp", "status", "retry"], use_threads=False).to_pydict()

    def entries(self) -> dict[str, Entry]:
        part_ids = list(self.layout.part_ids("files"))
        with ThreadPoolExecutor(8) as pool:
            return {
                source: Entry(size, stamp, status, retry, part_id)
                for part_id, columns in zip(part_ids, pool.map(self._read_files, part_ids), strict=True)
                for source, size, stamp, status, retry in zip(*columns.values(), strict=True)
            }

    def leftovers(self) -> list[Result]:
        """The shards that earlier jobs finished and did not publish."""
        with ThreadPoolExecutor(8) as pool:
            pieces = pool.map(lambda name: read_results(self.layout, name, self.key), self._leftovers)
            return [result for results in pieces for result in results if not result.retry]

    def publish(self, part_id: str, tables: Collection[str], pieces: set[str]) -> None:
        for table in SCHEMAS:
            if table in tables:
                self._move(self.layout.staged(table, part_id), self.layout.part(table, part_id))
        self._delete(self.layout.work(name) for name in pieces - self._leftovers)  # a leftover may feed another part

    def evict(self, part_id: str, sources: set[str]) -> None:
        """Remove some files' rows from a part. The marker tells the next job that the other tables may lag `files`."""
        kept = set(self._read_files(part_id)["source"]) - sources
        if not kept:
            for table in reversed(SCHEMAS):
                self._delete([self.layout.part(table, part_id)])
            return
        marker = self.layout.work(f"evicting-{part_id}")
        self.layout.write_json(marker, {})
        self._keep_only(part_id, kept, ["files", *ROW_TABLES])
        self._delete([marker])

    def _keep_only(self, part_id: str, sources: set[str], tables: list[str] = ROW_TABLES) -> None:
        import pyarrow.compute as pc

        wanted = pa.array(sources, pa.string())

        def kept(table: str) -> Iterator[pa.RecordBatch]:
            with self._reading(table, part_id) as part:
                for batch in part.iter_batches(16_384, use_threads=False):
                    yield batch.filter(pc.is_in(batch["source"], wanted))

        for table in tables:
            try:
                self.layout.store.stat(self.layout.part(table, part_id))
            except FileNotFoundError:  # the part has no rows in this table
                continue
            self._write(table, self.layout.part(table, part_id), kept(table))

    def sweep(self, keep: Collection[str] = ()) -> None:
        """Empty _work."""
        self._delete(self.layout.work(name) for name in self.layout.scratch() if name not in keep)
