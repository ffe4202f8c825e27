"""An index as Arrow datasets."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from faceparse.errors import FaceparseError
from faceparse.storage.locations import Location, locate, real_location
from faceparse.storage.store import Item
from faceparse.tables.layout import PROGRESS, Layout
from faceparse.tables.part import Part
from faceparse.tables.schemas import INDEX_TABLES, SCHEMAS
from faceparse.tables.snapshot import Snapshot, take_snapshot
from faceparse.wording import cause, counted

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

Answer = TypeVar("Answer")
Row = dict[str, Any]
PROGRESS_LIFE_S = 60
_ATTEMPTS = 4


class Index:
    """Each table is an attribute, with the rows that were committed when the index was opened."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.location, self.metadata = snapshot, snapshot.layout.root, asdict(snapshot.manifest)

    def __getattr__(self, table: str) -> "Dataset":
        if table not in INDEX_TABLES:
            raise AttributeError(f"an index has no table {table!r}")
        import pyarrow.dataset as ds

        store, parts = self.snapshot.layout.store, map(self.snapshot.part, self.snapshot.manifest.holding(table))
        paths = [store.arrow(part.locations[table])[1] for part in parts if table in part.locations]
        filesystem = store.arrow(self.location)[0]
        return ds.FileSystemDataset.from_paths(paths, SCHEMAS[table], ds.ParquetFileFormat(), filesystem)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *INDEX_TABLES]

    @property
    def damage(self) -> str | None:
        if not (names := self.snapshot.damage):
            return None
        return (
            f"{counted(len(names), 'part')} missing or cut short, such as {names[0]}: "
            "run `faceparse index` again to make the rows anew"
        )

    @cached_property
    def _parts_by_source(self) -> dict[str, str]:
        return dict(zip(*self.snapshot.read("files", ["source"]).to_pydict().values(), strict=True))

    def file(self, source: Location) -> tuple[Row, Part]:
        """The row in `files` of a file that has frames, and the part that holds its other rows."""
        parts, name = self._parts_by_source, locate(source)
        if name not in parts:  # it may be there by way of other links
            real, base = real_location(name), name.rpartition("/")[2]
            name = (
                real
                if real in parts
                else next((one for one in parts if one.endswith(base) and real_location(one) == real), name)
            )
        if name not in parts:
            raise FaceparseError(f"{name} is not in {self.location}")
        part = self.snapshot.part(parts[name])
        if (row := part.rows_of("files", name).to_pylist()[0])["status"] not in ("ok", "partial"):
            raise FaceparseError(f"{name} was {row['status']}: {row['error'] or 'it holds no picture'}")
        return row, part

    @cached_property
    def _sources_alike(self) -> dict[int | str, list[str]]:
        """By size, and by name."""
        alike, files = defaultdict(list), self.snapshot.read("files", ["source", "size_bytes"])
        for source, size in zip(files["source"].to_pylist(), files["size_bytes"].to_pylist(), strict=True):
            alike[size].append(source)
            alike[source.rpartition("/")[2]].append(source)
        return alike

    def holds(self, there: Item) -> bool:
        """Whether a file is one of the indexed ones, by whatever links it is reached."""
        real = real_location(there.source)
        return any(
            real_location(source) == real
            for key in (there.size, real.rpartition("/")[2])
            for source in self._sources_alike.get(key, ())
        )

    def progress(self) -> dict[str, Any] | None:
        """What a running job last reported: `files_done`, `files_found`, `frames_per_s`, `seconds_left`, `workers`."""
        report = self.snapshot.layout.read_json(self.snapshot.layout.work(PROGRESS))
        return report if report and time.time() - report["time"] < PROGRESS_LIFE_S else None

    def __repr__(self) -> str:
        return f"Index({self.location!r})"


def open_index(location: Location, *, damaged: bool = False) -> Index:
    """An index that has lost rows is refused, unless `damaged` is true: then it gives the rows that are left."""
    layout = Layout(locate(location))
    try:
        snapshot = take_snapshot(layout)
    except NotADirectoryError:
        snapshot = None
    except OSError as error:
        raise FaceparseError(f"cannot read {layout.root}: {cause(error)}") from error
    if snapshot is None:
        raise FaceparseError(f"{layout.root} is not a faceparse index")
    if (index := Index(snapshot)).damage and not damaged:
        raise FaceparseError(f"{layout.root} has {index.damage}")
    return index


def ask(location: Location, question: Callable[[Index], Answer], damaged: bool = False) -> Answer:
    """A running job may replace a part between the listing and the reading; then ask again."""
    attempts = _ATTEMPTS
    while True:
        index, attempts = open_index(location, damaged=damaged), attempts - 1
        try:
            return question(index)
        except (OSError, pa.ArrowInvalid) as error:
            if not attempts or not isinstance(error, FileNotFoundError):
                raise FaceparseError(f"cannot read {index.location}: {cause(error)}") from error
