"""What the driver and the workers say to each other."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from faceparse.media.suffixes import likely_a_still
from faceparse.stages.stage import Stage
from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.result import Result

if TYPE_CHECKING:
    from faceparse.tables.staging import Staged


def cost_s(item: Item) -> float:
    """Rough CPU seconds, to size batches and to estimate the time left."""
    return 0.004 + max(item.size, 0) * (4e-8 if likely_a_still(item.source) else 4e-7)


@dataclass(frozen=True)
class Context:
    """All that a worker needs to know of a job."""

    stage: Stage
    layout: Layout
    token: str  # a file under _work, which a worker sees only if it shares that folder with the driver
    environment: dict[str, str] = field(default_factory=dict)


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
    """A running unit's `Pulse`."""

    ticks: int = 0  # 0 while the models load
    frames: int = 0
    cost_s: float = 0.0
    files: int = 0
    outage: bool = False  # it is waiting for the storage to answer


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    splits: list[list[Shard]] = field(default_factory=list)
    staged: "Staged | None" = None  # a merge's part
    faces: int = 0  # in it


class Fault(NamedTuple):
    """A file's own faults come back as results, so this one is the job's."""

    message: str
    traceback: str | None  # if faceparse did not expect it
