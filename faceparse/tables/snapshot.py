"""An index as it stands at one moment: its manifest, where each part lies, and which parts are damaged."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from faceparse.errors import FaceparseError
from faceparse.tables import format_1
from faceparse.tables.layout import EMPTY_ID, MANIFEST, Layout, part_name, staged_name
from faceparse.tables.manifest import FORMAT_VERSION, Manifest
from faceparse.tables.part import Part
from faceparse.tables.schemas import SCHEMAS

_COMMIT_S = 3.0  # a running job's commit is over within this time, or else it was killed


def read_manifest(layout: Layout) -> Manifest | None:
    if (content := layout.read_json(layout.at(MANIFEST))) is None:
        return None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise FaceparseError(f"{layout.at(MANIFEST)} was not written by faceparse")
    if version > FORMAT_VERSION:
        raise FaceparseError(f"{layout.root} has format version {version}: upgrade faceparse to open it")
    try:
        return format_1.manifest_of(layout, content) if version == 1 else Manifest(**content)
    except (KeyError, TypeError) as error:
        raise FaceparseError(f"{layout.at(MANIFEST)} is damaged: {error}") from error


@dataclass
class Snapshot:
    layout: Layout
    manifest: Manifest
    unmoved: set[str] = field(default_factory=set)  # names under _work that a killed job had committed and not moved
    lost: dict[str, list[str]] = field(default_factory=dict)  # for each part id, the tables that lack it or have it cut

    def part(self, part_id: str) -> Part:
        layout = self.layout
        locations = {
            table: (layout.staged if staged_name(table, part_id) in self.unmoved else layout.part)(table, part_id)
            for table in self.manifest.parts[part_id]
            if table not in self.lost.get(part_id, ())
        }
        return Part(locations, self.manifest.format_1.get(part_id))

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        """A whole table in today's format, with the id of each row's part as the column `part`."""

        def read(part_id: str) -> pa.Table:
            rows = (self.part(part_id) if part_id != EMPTY_ID else Part({})).read(table, columns)
            return rows.append_column("part", pa.repeat(part_id, len(rows)))

        with ThreadPoolExecutor(8) as pool:
            return pa.concat_tables(pool.map(read, [EMPTY_ID, *self.manifest.holding(table)]))

    def check(self) -> None:
        tables = sorted({table for sizes in self.manifest.parts.values() for table in sizes}, key=list(SCHEMAS).index)
        with ThreadPoolExecutor(8) as pool:
            there = dict(zip(tables, pool.map(self.layout.part_sizes, tables), strict=True))
        self.lost = {}
        for part_id, sizes in self.manifest.parts.items():
            for table, size in sizes.items():
                if there[table].get(part_id) != size and staged_name(table, part_id) not in self.unmoved:
                    self.lost.setdefault(part_id, []).append(table)

    @property
    def damage(self) -> list[str]:
        return [part_name(table, part_id) for part_id, tables in self.lost.items() for table in tables]


def take_snapshot(layout: Layout) -> Snapshot | None:
    """Without the lock. A job may commit meanwhile, so damage counts only if the manifest has not changed."""
    deadline, manifest = time.monotonic() + _COMMIT_S, read_manifest(layout)
    while manifest is not None:
        snapshot, late = Snapshot(layout, manifest), time.monotonic() > deadline
        if late or not manifest.pending:
            snapshot.unmoved = set(layout.scratch()) & {name for phase in manifest.pending for name, _ in phase}
            snapshot.check()
            if not snapshot.lost or (manifest := read_manifest(layout)) == snapshot.manifest:
                return snapshot
        else:
            time.sleep(0.05)
            manifest = read_manifest(layout)
    return None
