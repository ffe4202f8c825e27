"""What the scheduler needs of a stage that reads media. Light to import: the driver loads no decoder and no model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

if TYPE_CHECKING:
    from faceparse.tables.pieces import PieceReader, PieceWriter
    from faceparse.tables.result import Result
    from faceparse.tables.staging import PartWriter


class Stage(NamedTuple):
    work: str  # "module:Class" of its `Work`, which each worker makes once from the layout and the options
    options: dict[str, Any]
    key: str  # names all that decides its rows, so that a stopped job's pieces are taken up only by its like


@dataclass(slots=True)
class Pulse:
    """A unit's progress. The work writes it, and another thread reads it."""

    ticks: int = 1  # any sign of life
    frames: int = 0
    cost_s: float = 0.0  # how much of the unit's estimated cost is behind it
    files: int = 0

    def tick(self) -> None:
        self.ticks += 1


@dataclass(slots=True)
class Task:
    """One file, or one shard of a video."""

    result: "Result"  # to be filled in; it holds the item
    file: BinaryIO
    span: bytes | None  # which shard
    may_play: bool  # it runs on an actor, so it need not hand a video back
    piece: "PieceWriter"
    advance: Callable[[int, float], None]  # takes the frames gone through so far, and the share that is done


class Work(Protocol):
    def do(self, task: Task) -> "Result | list[bytes]":
        """The result, or the spans of shards that the scheduler should hand out in its place."""

    def merge(self, shards: list["Result"], pieces: "PieceReader", part: "PartWriter", tick: Callable[[], None]) -> int:
        """Add a finished file's rows to a part, and count its faces."""
