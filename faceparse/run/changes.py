"""Hold the inputs against an index: which files are new or changed, which it has by another name, and which moved."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from faceparse.errors import FaceparseError
from faceparse.run.inputs import Inputs
from faceparse.run.summary import Summary
from faceparse.storage.locations import is_remote, joined, plain_name, real_location, shared_start, stat
from faceparse.storage.store import Item
from faceparse.tables.snapshot import Snapshot
from faceparse.wording import counted

_LEAST_COPIED = 5  # fewer files that are also somewhere else are not taken for a copy of the archive


class Entry(NamedTuple):
    """Of a row of `files`."""

    size_bytes: int
    stamp: str
    status: str
    retry: bool
    frames: int
    made_with: str
    error: str | None


def entries(snapshot: Snapshot) -> dict[str, Entry]:
    columns = snapshot.read("files", ["source", *Entry._fields]).drop_columns("part").to_pydict()
    return dict(zip(columns.pop("source"), map(Entry, *columns.values()), strict=True))


def _name(source: str) -> str:
    return plain_name(source).rpartition("/")[2]


class Changes:
    """Iterating gives each file that is to be indexed, and None for each that is not."""

    def __init__(
        self, inputs: Inputs, known: dict[str, Entry], summary: Summary, outdated: Callable[[Entry], bool]
    ) -> None:
        self._inputs, self.known, self._summary, self._outdated = inputs, known, summary, outdated
        self._seen: set[str] = set()
        self._real: set[str] = set()  # where those lie that were reached through links

    @cached_property
    def _by_size(self) -> dict[tuple[int, str], list[str]]:
        """By size and name, and by size and stamp."""
        alike = defaultdict(list)
        for source, entry in self.known.items():
            alike[entry.size_bytes, _name(source)].append(source)
            alike[entry.size_bytes, entry.stamp].append(source)
        return alike

    @cached_property
    def _by_real_folder(self) -> dict[str, str]:
        real_folder = cache(real_location)
        places = ((source, *source.rpartition("/")[::2]) for source in self.known if source[0] == "/")
        return {
            real: source
            for source, folder, name in places
            if (real := f"{real_folder(folder or '/')}/{name}") != source
        }

    def _known_as(self, item: Item) -> str | None:
        """The name under which the index has the file that `item` reaches by other links."""
        real = item.real or item.source
        if is_remote(real):
            return None
        if found := real if real in self.known else self._by_real_folder.get(real):
            return found
        twins = self._by_size.get(item.version, ())
        return next((twin for twin in twins[:8] if real_location(twin) == real), None)

    def __iter__(self) -> Iterator[Item | None]:
        strangers: list[Item] = []  # new here, and much like a file that the index has elsewhere
        for _, item in self._inputs:
            real = item.real or item.source
            if item.source not in self.known and not item.error:
                if self.known and (alias := self._known_as(item)):
                    item = item._replace(source=alias, real=None if alias == real else real)
                elif item.real and self._inputs.reaches(real):  # it is indexed under its own name
                    yield None
                    continue
            if item.source in self._seen or real in self._seen or real in self._real:
                yield None
                continue
            self._seen.add(item.source)
            if item.real:
                self._real.add(real)
            if (entry := self.known.get(item.source)) is None:
                if self.known and item.size > 0 and (item.size, _name(item.source)) in self._by_size:
                    strangers.append(item)
                    yield None
                else:
                    yield item
            elif not entry.retry and (item.error or (item.version == entry[:2] and not self._outdated(entry))):
                self._summary.count_unchanged(item.source, entry.status)  # one that is out of reach keeps its rows
                yield None
            else:
                yield item
        self._look_for_a_move(strangers)
        yield from strangers

    @property
    def stale_failures(self) -> list[str]:
        """Once the listing has ended: what could not be read before, has no rows, and is no longer in its folder."""
        failures = (source for source, entry in self.known.items() if entry.retry and not entry.frames)
        return [source for source in failures if source not in self._seen and self._inputs.reaches(source)]

    def _look_for_a_move(self, strangers: list[Item]) -> None:
        moves: Counter[tuple[str, str]] = Counter()
        examples = {}
        for item in strangers:
            others = self._by_size[item.size, _name(item.source)]
            for old in [other for other in others[:200] if other not in self._seen][:50]:
                moves[prefixes := _prefixes(old, item.source)] += 1
                examples[prefixes] = old
        for (old, new), count in moves.most_common(1):
            command = f"`faceparse move {shlex.join((self._summary.location, old, new))}`"
            try:
                copied = bool(stat(examples[old, new]))
            except (OSError, FaceparseError):
                copied = False
            if 2 * count > len(self._seen) and (count >= _LEAST_COPIED or not copied):
                otherwise = "give both folders as inputs" if copied else "run `faceparse prune` first"
                raise FaceparseError(
                    f"the archive seems to have moved from {old} to {new}: run {command} and then this command again, "
                    f"or {otherwise} to index it anew"
                )
            if not copied:
                self._summary.notes.append(
                    f"{counted(count, 'file')} moved from {old} to {new}, and the index now has both names. "
                    f"{command} drops the old rows."
                )


def _prefixes(old: str, new: str) -> tuple[str, str]:
    """The two folders below which the paths are the same."""
    a, b = plain_name(old).split("/"), plain_name(new).split("/")
    shared = shared_start([a[:2:-1] if is_remote(old) else a[:0:-1], b[:2:-1] if is_remote(new) else b[:0:-1]])
    return joined("/".join(a[:-shared]) or "/", ""), joined("/".join(b[:-shared]) or "/", "")
