"""What became of one shard. A still, a short video and an unreadable file are each a single shard."""

from dataclasses import dataclass, field
from typing import Any

from faceparse.storage.store import Item


@dataclass(slots=True)
class Result:
    item: Item
    kind: str | None = None  # "video", "image" or "other"; None if the file could not be told
    shard: int = 0
    shards: int = 1
    error: str | None = None
    retry: bool = False  # the fault is not known to lie in the file's content, so the next run tries again
    lost: bool = False  # the number of its frames is unknown, so no later shard can be numbered
    traceback: str | None = None  # of an error that faceparse did not expect
    unwanted: bool = False  # it is of the kind that --only leaves out, and gets no row
    facts: dict[str, Any] = field(default_factory=dict)  # columns of `files`, such as the size
    count: int = 0  # pictures, examined or not
    start_s: float = 0.0
    end_s: float = 0.0  # on this shard's clock, the next shard's `start_s`
    piece: str | None = None  # the file under _work that holds its rows
    blocks: dict[str, list[list[int]]] = field(default_factory=dict)  # by name: each one's offset and arrays' lengths
    outputs: list[dict[str, Any]] = field(default_factory=list)  # files staged under _work, by `blur` or `export`

    @property
    def rows(self) -> int:
        return len(self.outputs) + sum(sum(block[1:3]) for blocks in self.blocks.values() for block in blocks)

    def failed(self, error: str, retry: bool, traceback: str | None = None) -> "Result":
        """The same shard, with no rows."""
        return Result(self.item, self.kind, self.shard, self.shards, error, retry, True, traceback)


def usable(shards: list[Result]) -> list[Result]:
    """A file's shards, in order, up to the first that was lost."""
    return shards[: next((shard.shard for shard in shards if shard.lost), len(shards))]


def verdict(shards: list[Result]) -> tuple[str, str | None]:
    """A file's `status` and `error`."""
    errors = [shard.error for shard in sorted(shards, key=lambda shard: not shard.lost) if shard.error]
    if shards[0].kind == "other":
        return "skipped", None
    if not any(shard.count for shard in usable(shards)):
        return "failed", errors[0] if errors else "no picture could be decoded"
    return ("partial", errors[0]) if errors else ("ok", None)


def needs_retry(shards: list[Result]) -> bool:
    return any(shard.retry for shard in shards[: len(usable(shards)) + 1])


def file_row(shards: list[Result], made_with: str) -> dict[str, Any]:
    first, kept = shards[0], usable(shards)
    return {
        **next((shard for shard in kept if shard.count), first).facts,
        **dict(zip(("status", "error", "size_bytes", "stamp"), (*verdict(shards), *first.item.version), strict=True)),
        "source": first.item.source,
        "kind": first.kind,
        "frames": sum(shard.count for shard in kept),
        "retry": needs_retry(shards),
        "made_with": made_with,
    }
