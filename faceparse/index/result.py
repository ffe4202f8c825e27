"""What became of one shard. A still, a short video and an unreadable file are each a single shard."""

from dataclasses import dataclass, field

from faceparse.index.store import Item


@dataclass(slots=True)
class Result:
    item: Item
    kind: str | None = None  # "video", "image" or "other"; None if the file could not be told
    shard: int = 0
    shards: int = 1
    error: str | None = None
    retry: bool = False  # the fault is not known to lie in the file's content, so the next run tries again
    lost: bool = False  # the number of its frames is unknown, so no later shard can be numbered
    width: int | None = None
    height: int | None = None
    count: int = 0  # pictures, examined or not
    faces: int = 0
    start_s: float = 0.0
    end_s: float = 0.0  # on this shard's clock, the next shard's `start_s`
    cut_after: bool = False
    piece: str | None = None  # the file under _work that holds its rows
    chunks: list[tuple[int, int, int]] = field(default_factory=list)  # offset, frames, faces
    extents: tuple[int, int, int] = (0, 0, 0)  # offset, tracks, shots

    def failed(self, error: str, retry: bool) -> "Result":
        """The same shard, with no rows."""
        return Result(self.item, self.kind, self.shard, self.shards, error, retry, lost=True)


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
