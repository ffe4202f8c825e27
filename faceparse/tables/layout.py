"""Where things lie in an index, and which of them are faceparse's own."""

import json
import re
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from faceparse.errors import FaceparseError
from faceparse.storage.disk import UNFINISHED
from faceparse.storage.locations import below, read_bytes, real_location, store_for
from faceparse.storage.store import Store

MANIFEST = "faceparse.json"
WORK = "_work"
LOCK, PROGRESS, TRACEBACKS = "lock", "faceparse-progress.json", "faceparse-tracebacks.log"
EMPTY_ID = "0" * 24  # of a part with no rows, which lets every reader open a table before it has any
PART = re.compile(r"part-([0-9a-f]{24})\.parquet")
SCRATCH = re.compile(rf"(piece|staged|evicting|token)-[0-9a-f]{{24}}[\w.]*|{re.escape(PROGRESS)}|{UNFINISHED.pattern}")
_OWN = re.compile(rf"/({MANIFEST}|{WORK}/({LOCK}|{TRACEBACKS}|{SCRATCH.pattern})|[a-z]+/{PART.pattern})")


def new_id() -> str:
    return secrets.token_hex(12)


def part_name(table: str, part_id: str) -> str:
    return f"{table}/part-{part_id}.parquet"


def staged_name(table: str, part_id: str) -> str:
    return f"staged-{part_id}.{table}"


@dataclass(frozen=True)
class Layout:
    root: str
    home: str = ""  # a folder of outputs keeps its tables in this folder within it, which ends in "/"

    @property
    def store(self) -> Store:
        return store_for(self.root)

    @cached_property
    def _real_root(self) -> str:
        return real_location(self.root)

    def at(self, name: str) -> str:
        return f"{self.root}/{self.home}{name}"

    def work(self, name: str) -> str:
        return self.at(f"{WORK}/{name}")

    def part(self, table: str, part_id: str) -> str:
        return self.at(part_name(table, part_id))

    def staged(self, table: str, part_id: str) -> str:
        return self.work(staged_name(table, part_id))

    def part_sizes(self, table: str) -> dict[str, int]:
        """By id, of the parts that are there."""
        sizes = self.store.sizes(self.at(table))
        return {found[1]: size for name, size in sizes.items() if (found := PART.fullmatch(name))}

    def scratch(self) -> list[str]:
        return [name for name in self.store.sizes(self.at(WORK)) if SCRATCH.fullmatch(name)]

    def owns(self, source: str) -> bool:
        """Anything else beside an index, or among its parts, is the user's."""
        rest = below(source, self.root) or below(source, self._real_root)
        return rest is not None and bool(self.home or _OWN.fullmatch(rest))

    def read_json(self, location: str) -> dict[str, Any] | None:
        try:
            return json.loads(read_bytes(location))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise FaceparseError(f"{location} is damaged: {error}") from error

    def write_json(self, location: str, content: dict[str, Any]) -> None:
        with self.store.writing(location) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")
