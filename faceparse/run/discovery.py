"""From the user's inputs to files."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from faceparse.errors import FaceparseError
from faceparse.index.layout import METADATA, WORK, Layout
from faceparse.index.schemas import SCHEMAS
from faceparse.index.storage import Location, is_remote, locate, read_bytes, store_for
from faceparse.index.store import Item, cause

_LOOKUPS = 512  # lines of a list that are looked up on S3 at once


class Inputs:
    """A missing input stops the job. A missing line of a list, like a broken link in a folder, is one failed file."""

    def __init__(self, inputs: Iterable[Location], index: Layout) -> None:
        self._named: list[str] = []
        self._listed: list[str] = []
        self._own = tuple(index.at(name, "").replace(os.sep, "/") for name in (*SCHEMAS, WORK, METADATA))
        for text in inputs:
            if isinstance(text, str) and text.startswith("@"):
                self._listed += _lines(text[1:])
            else:
                self._named.append(locate(text))
        self._roots = {*self._named, *self._listed}
        self._started = [_begin(root) for root in self._named]
        for root, (first, _) in zip(self._named, self._started, strict=True):
            if first and first[0].error and first[0].source == root:
                raise FaceparseError(f"cannot read {root}: {first[0].error}")

    @property
    def example(self) -> str | None:
        """One input file, for the workers to look for."""
        starts = chain(self._started, map(_begin, self._listed[:10]))
        return next((first[0].source for first, _ in starts if first and not first[0].error), None)

    def covers(self, source: str) -> bool:
        while source and source not in self._roots:
            source = source.rpartition("/" if "/" in source else os.sep)[0]
        return bool(source)

    def __iter__(self) -> Iterator[Item]:
        """Once only. A file that two inputs reach comes twice; the index's own files do not come."""
        try:
            for first, rest in chain(self._started, self._begin_listed()):
                for item in chain(first, rest):
                    if not (item.source.replace(os.sep, "/") + "/").startswith(self._own):
                        yield item
        except OSError as error:
            raise FaceparseError(f"cannot list the inputs: {cause(error)}") from error

    def _begin_listed(self) -> Iterator[tuple[list[Item], Iterator[Item]]]:
        lines = iter(self._listed)
        with ThreadPoolExecutor(16) as pool:
            while roots := list(islice(lines, _LOOKUPS)):
                yield from pool.map(_begin, roots) if any(map(is_remote, roots)) else map(_begin, roots)


def _begin(root: str) -> tuple[list[Item], Iterator[Item]]:
    """The first file, which shows whether `root` can be read, and the rest."""
    try:
        items = store_for(root).walk(root)
        return list(islice(items, 1)), items
    except OSError as error:
        return [Item(root, 0, "", cause(error))], iter(())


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
