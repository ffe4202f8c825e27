"""What the driver and the workers say to each other. Light to import: the driver loads no decoder and no model."""

from dataclasses import dataclass, field
from typing import NamedTuple

from faceparse.index.layout import Layout
from faceparse.index.result import Result
from faceparse.index.store import Item
from faceparse.settings import Settings

_STILL_SUFFIXES = (".jpg", ".jpeg", ".png", ".heic", ".heif", ".webp", ".avif", ".tif", ".tiff", ".bmp")
_VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".mxf", ".wmv")


def looks_like_still(item: Item) -> bool:
    """A guess, for scheduling only. Workers tell a file by its content."""
    return item.source.lower().endswith(_STILL_SUFFIXES)


def looks_like_video(item: Item) -> bool:
    return item.source.lower().endswith(_VIDEO_SUFFIXES)


def cost_s(item: Item) -> float:
    """Rough CPU seconds, to size batches and to estimate the time left."""
    return 0.004 + max(item.size, 0) * (4e-8 if looks_like_still(item) else 4e-7)


@dataclass(frozen=True)
class Context:
    """All that a worker needs to know of a job."""

    settings: Settings
    model_bytes: bytes | None
    layout: Layout
    fingerprint: str
    key: str  # names the settings, the weights and the release
    token: str  # a file under _work, which a worker sees only if it shares the index with the driver


@dataclass
class Batch:
    """Whole files. A video is handed back as shards if it is long, or if the batch runs as a stateless task."""

    items: list[Item]
    cost_s: float
    strikes: int = 0  # for the times that it killed or stalled a worker


@dataclass
class Shard:
    item: Item
    span: bytes  # pickled, so that the driver need not import the decoder
    number: int
    of: int
    cost_s: float
    strikes: int = 0


@dataclass
class Merge:
    """Finished files, each as its shards in order, that will share a part."""

    files: list[list[Result]]
    cost_s: float = 0.0
    strikes: int = 0


Unit = Batch | Shard | Merge


class Beat(NamedTuple):
    """A running unit's progress."""

    ticks: int = 0  # reads and frames; 0 while the models load
    frames: int = 0
    cost_s: float = 0.0  # how much of the unit's cost is behind it
    files: int = 0


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    splits: list[list[Shard]] = field(default_factory=list)
    part: tuple[str, list[str]] | None = None  # a merge's staged part, and its tables
