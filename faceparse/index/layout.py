"""Where things lie in an index, and which of them are faceparse's own."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Any

from faceparse.errors import FaceparseError
from faceparse.index.storage import read_bytes, store_for
from faceparse.index.store import Store

METADATA = "faceparse.json"
WORK = "_work"
PROGRESS = "progress.json"
EMPTY_PART = f"part-{'0' * 24}.parquet"  # no rows: lets every reader open a table before it has any
PART = re.compile(r"part-[0-9a-f]{24}\.parquet")
SCRATCH = re.compile(r"(piece|staged|evicting|token)-[0-9a-f]{24}[\w.]*|progress\.json(\.tmp)?")


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True)
class Layout:
    root: str

    @property
    def store(self) -> Store:
        return store_for(self.root)

    def at(self, *names: str) -> str:
        return "/".join((self.root, *names))

    def work(self, name: str) -> str:
        return self.at(WORK, name)

    def part(self, table: str, part_id: str) -> str:
        return self.at(table, f"part-{part_id}.parquet")

    def staged(self, table: str, part_id: str) -> str:
        return self.work(f"staged-{part_id}.{table}")

    def part_ids(self, table: str) -> set[str]:
        names = self.store.names(self.at(table))
        return {name[5:29] for name in names if PART.fullmatch(name) and name != EMPTY_PART}

    def scratch(self) -> list[str]:
        return [name for name in self.store.names(self.at(WORK)) if SCRATCH.fullmatch(name)]

    def read_json(self, *names: str) -> dict[str, Any] | None:
        try:
            return json.loads(read_bytes(self.at(*names)))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise FaceparseError(f"{self.at(*names)} is damaged: {error}") from error

    def write_json(self, location: str, content: dict[str, Any]) -> None:
        with self.store.writing(location) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")
