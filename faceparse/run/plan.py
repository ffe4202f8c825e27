"""What is left to do, handed out a unit at a time. Batches depend on the number of workers; rows never do."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from faceparse.errors import FaceparseError
from faceparse.media.suffixes import kind_by_suffix
from faceparse.run.units import Batch, Merge, Outcome, Shard, Unit, cost_s
from faceparse.storage.store import Item
from faceparse.tables.result import Result

BATCH_FILES = 500
BATCH_S = 0.1, 8.0  # batches shrink towards the first as the job ends, so that the workers finish together
PART_FILES = 4000
PART_ROWS = 250_000
PART_WAIT_S = 4.0, 120.0  # a quarter of the time so far, within these: early rows show soon, and later parts are full
STRIKES = 3
CRASH_STRIKES, STALL_STRIKES = 1, 2


class Plan:
    def __init__(self, wanted: Callable[[list[Result]], bool], leftovers: Iterable[Result] = ()) -> None:
        """`wanted` hears of each finished file, and says whether its rows are to be written."""
        self.listed = False  # no more files will be added
        self.has_video = False
        self.found = self.finished = self.frames = 0
        self.cost_s = self.done_s = 0.0
        self._wanted = wanted
        self._items: deque[Item] = deque()
        self._items_s = 0.0
        self._units: deque[Unit] = deque()  # shards and second tries, which go before new files
        self._out = 0  # batches and shards with the workers
        self._shards: dict[Item, dict[int, Result]] = defaultdict(dict)  # of files under way
        for result in leftovers:
            self._shards[result.item][result.shard] = result
        self._lost_at: dict[Item, int] = {}
        self._finished: list[list[Result]] = []
        self._rows = 0
        self._started = self._merged = time.monotonic()

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            self.found += 1
            shards = self._shards.get(item)
            if shards and len(shards) == next(iter(shards.values())).shards:
                self._finish(item)
                self._seal_if_full()
            else:
                self._items.append(item)
                self._items_s += (cost := cost_s(item))
                self.cost_s += cost
                self.has_video = self.has_video or kind_by_suffix(item.source) == "video"

    @property
    def backlog(self) -> int:
        """About how many more workers would find something to do."""
        batches = max(math.ceil(self._items_s / 0.5), 1) if self._items else 0
        return len(self._units) + batches + self._part_due()

    @property
    def empty(self) -> bool:
        return self.listed and not (self._items or self._units or self._out or self._finished)

    def _part_due(self) -> bool:
        now = time.monotonic()
        return bool(self._finished) and (
            now - self._merged >= min(max((now - self._started) / 4, PART_WAIT_S[0]), PART_WAIT_S[1])
            or (self.listed and not (self._items or self._units or self._out))
        )

    def _seal(self) -> None:
        self._units.appendleft(Merge(self._finished))
        self._finished, self._rows, self._merged = [], 0, time.monotonic()

    def take(self, workers: int) -> Unit | None:
        while self._units and isinstance(shard := self._units[0], Shard) and self._is_moot(shard):
            self._units.popleft()
            self._out += 1
            self._give_up(shard, "an earlier shard was lost")
        if self._part_due():
            self._seal()
        if not self._units and not self._items:
            return None
        unit = self._units.popleft() if self._units else self._batch(workers)
        self._out += not isinstance(unit, Merge)
        return unit

    def _is_moot(self, shard: Shard) -> bool:
        """Frames after a lost shard cannot be numbered, and a file that hung one worker may hang them all."""
        return shard.number > self._lost_at.get(shard.item, shard.of)

    def _batch(self, workers: int) -> Batch:
        target = min(max(self._items_s / (3 * workers), BATCH_S[0]), BATCH_S[1])
        batch = Batch([], 0.0)
        while self._items and len(batch.items) < BATCH_FILES:
            cost = cost_s(self._items[0])
            if batch.items and batch.cost_s + cost > target:
                break
            batch.items.append(self._items.popleft())
            batch.cost_s += cost
        self._items_s -= batch.cost_s
        return batch

    def complete(self, unit: Batch | Shard, outcome: Outcome) -> None:
        self._out -= 1
        self.done_s += unit.cost_s
        for shards in outcome.splits:
            item, self.has_video = shards[0].item, True
            missing = [shard for shard in shards if shard.number not in self._shards[item]]
            self._units.extend(missing)
            self.done_s -= cost_s(item)
            self.cost_s -= cost_s(item) - sum(shard.cost_s for shard in missing)
        for result in outcome.results:
            self.frames += result.count
            if result.lost:
                self._lost_at[result.item] = min(result.shard, self._lost_at.get(result.item, result.shard))
            if result.shards == 1:  # whatever an earlier job left of this file is moot
                self._shards.pop(result.item, None)
            self._shards[result.item][result.shard] = result
            if len(self._shards[result.item]) == result.shards:
                self._finish(result.item)
        self._seal_if_full()

    def _finish(self, item: Item) -> None:
        shards = [result for _, result in sorted(self._shards.pop(item).items())]
        self._lost_at.pop(item, None)
        self.finished += 1
        if self._wanted(shards):
            self._finished.append(shards)
            self._rows += sum(shard.rows for shard in shards)

    def _seal_if_full(self) -> None:
        """Between units only, so that a batch's piece feeds one part and can go when that is published."""
        if len(self._finished) >= PART_FILES or self._rows >= PART_ROWS:
            self._seal()

    def put_back(self, unit: Unit) -> None:
        self._out -= not isinstance(unit, Merge)
        self._units.appendleft(unit)

    def lose(self, unit: Unit, stalled: bool, why: str) -> None:
        """The unit's worker died or hung. A batch is split until the file at fault is alone, and only that fails."""
        strikes = unit.strikes + (STALL_STRIKES if stalled else CRASH_STRIKES)
        if isinstance(unit, Batch) and len(unit.items) > 1:
            self._out -= 1
            size = 1 if stalled else math.ceil(len(unit.items) / 8)
            groups = [unit.items[start : start + size] for start in range(0, len(unit.items), size)]
            self._units.extend(Batch(group, sum(map(cost_s, group)), strikes=1) for group in groups)
        elif strikes < STRIKES:
            self.put_back(replace(unit, strikes=strikes))
        elif isinstance(unit, Merge):
            raise FaceparseError(f"cannot write a part of the index: {why}")
        else:
            self._give_up(unit, why)

    def _give_up(self, unit: Batch | Shard, why: str) -> None:
        result = Result(unit.items[0]) if isinstance(unit, Batch) else Result(unit.item, "video", unit.number, unit.of)
        self.complete(unit, Outcome([result.failed(why, retry=True)]))
