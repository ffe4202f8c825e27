"""From the user's inputs to files."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal

from faceparse.errors import FaceparseError
from faceparse.media.suffixes import kind_by_suffix
from faceparse.storage.disk import UNFINISHED
from faceparse.storage.locations import Location, ancestors, is_remote, locate, plain_name, read_bytes, store_for
from faceparse.storage.store import Item, failing_to
from faceparse.tables.layout import Layout
from faceparse.wording import cause

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

Only = Literal["videos", "photos"]
KINDS = {"videos": "video", "photos": "image"}
_LOOKUPS = 512  # lines of a list that are looked up on S3 at once
# Where file servers, desktops and photo managers keep thumbnails, deleted files and snapshots.
_CLUTTER = re.compile(
    r"(@eaDir|#recycle|#snapshot|\.@__thumb|@Recycle|@Recently-Snapshot|\.recycle|\.snapshots?|\.zfs|\.thumbnails"
    r"|\.Trash(es|-\d+)?|\.dtrash|\$RECYCLE\.BIN|RECYCLER|System Volume Information|\.AppleDouble|__MACOSX"
    r"|\.Spotlight-V100|\.fseventsd|.*\.lrdata|\.faceparse)/"
    rf"|SYNO(PHOTO|FILE)_THUMB_\w+\.jpg|\.trashed-\d+-.*|{UNFINISHED.pattern}",
    re.IGNORECASE,
)
Started = tuple[str, list[Item], Iterator[Item]]  # a root, its first file if it has one, and the rest


class Inputs:
    """A missing input stops the job. A missing line of a list, like a broken link in a folder, is one failed file."""

    def __init__(
        self,
        inputs: Location | Iterable[Location],
        output: Layout,
        exclude: Iterable[str] = (),
        only: Only | None = None,
    ) -> None:
        if only not in (None, *KINDS):
            raise FaceparseError(f"only must be one of {', '.join(KINDS)}")
        self.named: list[str] = []
        self.listed: list[str] = []
        self.kind = KINDS.get(only or "")
        self.left_out = 0  # files and folders
        self._output, self._patterns = output, _patterns([exclude] if isinstance(exclude, str) else list(exclude))
        for text in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
            if isinstance(text, str) and text.startswith("@"):
                self.listed += _lines(text[1:])
            else:
                self.named.append(locate(text))
        self._roots = {*self.named, *self.listed}
        self._started = [self._begin(root) for root in self.named]
        for root, first, _ in self._started:
            if first and first[0].error and first[0].source == root:
                raise FaceparseError(f"cannot read {root}: {first[0].error}")

    @property
    def example(self) -> str | None:
        """One input file, for the workers to look for."""
        starts = chain(self._started, map(self._begin, self.listed[:10]))
        return next((first[0].source for _, first, _ in starts if first and not first[0].error), None)

    @property
    def folders(self) -> list[str]:
        return [root for root, first, _ in self._started if not first or first[0].source != root]

    @property
    def empty_folders(self) -> list[str]:
        return [root for root, first, _ in self._started if not first]

    def reaches(self, source: str) -> bool:
        """Whether the listing would come to a file at that place."""
        steps = [source, *ancestors(source)]
        at = next((n for n, step in enumerate(steps) if step in self._roots), None)
        return at is not None and not any(
            self._is_unwanted(steps[at], plain_name(step) + "/" * bool(n)) for n, step in enumerate(steps[:at])
        )

    def __iter__(self) -> Iterator[tuple[str, Item]]:
        """Once only: each file with the input that it lies in. A file that two inputs reach comes twice."""
        with failing_to("list the inputs"):
            for root, first, rest in chain(self._started, self._begin_listed()):
                name = plain_name(root).removeprefix("s3:/").lstrip("/")  # patterns see a named file's whole path
                for item in chain(first, rest):
                    if item.source == root and (self._excludes(name) or self._is_other_kind(name)):
                        self.left_out += 1
                    else:
                        yield root, item

    def _excludes(self, name: str) -> bool:
        return self._patterns is not None and self._patterns.match_file(name)

    def _is_other_kind(self, name: str) -> bool:
        return self.kind is not None and kind_by_suffix(name) not in (self.kind, None)

    def _is_unwanted(self, root: str, path: str) -> bool:
        name = path[path.rfind("/", 0, -1) + 1 :]
        return bool(
            _CLUTTER.fullmatch(name)
            or (self._patterns and self._excludes(path[len(plain_name(root).rstrip("/")) + 1 :]))
            or (name[-1] != "/" and self._is_other_kind(name))
        )

    def _leaves_out(self, root: str, path: str) -> bool:
        self.left_out += (unwanted := self._is_unwanted(root, path))
        return unwanted

    def _begin(self, root: str) -> Started:
        """The first file shows whether `root` can be read."""
        try:
            items = filter(self._is_the_users, store_for(root).walk(root, partial(self._leaves_out, root)))
            return root, list(islice(items, 1)), items
        except OSError as error:
            return root, [Item(root, 0, "", cause(error))], iter(())

    def _is_the_users(self, item: Item) -> bool:
        return not self._output.owns(item.real or item.source)

    def _begin_listed(self) -> Iterator[Started]:
        lines = iter(self.listed)
        with ThreadPoolExecutor(16) as pool:
            while roots := list(islice(lines, _LOOKUPS)):
                yield from pool.map(self._begin, roots) if any(map(is_remote, roots)) else map(self._begin, roots)


def _patterns(lines: list[str]) -> "GitIgnoreSpec | None":
    if not lines:
        return None
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(f"\\{line}" if line.startswith("#") else line for line in lines)
    except ValueError as error:
        raise FaceparseError(f"--exclude: {error}") from error


def _lines(name: str) -> list[str]:
    try:
        text = os.fsdecode(read_bytes(locate(name)).removeprefix(BOM_UTF8))
    except OSError as error:
        raise FaceparseError(f"cannot read the list {name}: {cause(error)}") from error
    if "\0" in text:
        raise FaceparseError(f"the list {name} is not UTF-8 text with one input a line: save it as UTF-8")
    roots = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        bare = line.strip()
        if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "\"'":  # as a file manager's "copy path" gives it
            bare = bare[1:-1]
        elif bare.startswith("#"):
            bare = ""
        if bare != line and os.path.lexists(line):  # the spaces, quotes or hash are part of the name
            bare = line
        try:
            roots += [locate(bare)] if bare else []
        except FaceparseError as error:
            raise FaceparseError(f"{name}, line {number}: {error}") from error
    return roots
