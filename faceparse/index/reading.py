"""An index as Arrow datasets."""

import time
from typing import TYPE_CHECKING, Any

from faceparse.errors import FaceparseError
from faceparse.index.layout import EMPTY_PART, METADATA, PROGRESS, WORK, Layout
from faceparse.index.schemas import FORMAT_VERSION, SCHEMAS
from faceparse.index.storage import Location, locate
from faceparse.index.store import cause

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

PROGRESS_LIFE_S = 60


def read_metadata(layout: Layout) -> dict[str, Any] | None:
    metadata = layout.read_json(METADATA)
    if metadata is None:
        return None
    version = metadata.get("format_version") if isinstance(metadata, dict) else None
    if not isinstance(version, int):
        raise FaceparseError(f"{layout.at(METADATA)} was not written by faceparse")
    if version > FORMAT_VERSION:
        raise FaceparseError(f"{layout.root} has format version {version}: upgrade faceparse to open it")
    return metadata


class Index:
    """The files that were committed when it was opened. Open it again to see a running job's newer rows."""

    def __init__(self, layout: Layout, metadata: dict[str, Any]) -> None:
        self.location, self.metadata, self._layout = layout.root, metadata, layout
        self._committed = layout.part_ids("files")
        self.files, self.frames, self.faces, self.tracks, self.shots = map(
            self._dataset, ("files", "frames", "faces", "tracks", "shots")
        )

    def _dataset(self, table: str) -> "Dataset":
        import pyarrow.dataset as ds

        filesystem, folder = self._layout.store.arrow(self._layout.at(table))
        names = [f"part-{part_id}.parquet" for part_id in sorted(self._layout.part_ids(table) & self._committed)]
        paths = [f"{folder}/{name}" for name in names or [EMPTY_PART]]
        return ds.FileSystemDataset.from_paths(paths, SCHEMAS[table], ds.ParquetFileFormat(), filesystem)

    def progress(self) -> dict[str, Any] | None:
        """What a running job last reported: `files_done`, `files_found`, `frames_per_s`, `seconds_left`, `workers`."""
        report = self._layout.read_json(WORK, PROGRESS)
        return report if report and time.time() - report["time"] < PROGRESS_LIFE_S else None

    def __repr__(self) -> str:
        return f"Index({self.location!r})"


def open_index(location: Location) -> Index:
    layout = Layout(locate(location))
    try:
        if (metadata := read_metadata(layout)) is not None:
            return Index(layout, metadata)
    except NotADirectoryError:
        pass
    except OSError as error:
        raise FaceparseError(f"cannot read {layout.root}: {cause(error)}") from error
    raise FaceparseError(f"{layout.root} is not a faceparse index")
