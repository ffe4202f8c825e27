"""The only writer of an index's tables, and the protocol that keeps them right whenever it is killed.

Every new or rewritten file is first staged under _work. Writing the manifest then commits them all at once: it lists
the parts as they will be, and the moves and deletions that get there. The next writer repeats what is left of those.
Old rows leave the tables before their successors enter, and `files` comes last, so no reader meets a row twice.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.storage.lease import locked
from faceparse.storage.locations import joined
from faceparse.storage.store import failing_to
from faceparse.tables.layout import EMPTY_ID, LOCK, MANIFEST, PART, Layout, new_id, part_name, staged_name
from faceparse.tables.manifest import FORMAT_VERSION, Manifest, Step
from faceparse.tables.part import Part, of_sources
from faceparse.tables.schemas import SCHEMAS
from faceparse.tables.snapshot import Snapshot, read_manifest
from faceparse.tables.staging import Staged, staging

Edit = Callable[[str, pa.Table], pa.Table]  # takes a table's name and some of its rows


@dataclass
class Change:
    parts: dict[tuple[str, str], int | None] = field(default_factory=dict)  # by table and id: the staged size, or None
    outputs: dict[str, str | None] = field(default_factory=dict)  # by name under the root: the staged name, or None

    def add(self, staged: Staged) -> None:
        self.parts |= {(table, staged.part_id): size for table, size in staged.sizes.items()}


class Ledger(Snapshot):
    def __init__(self, layout: Layout, manifest: Manifest | None, check_lock: Callable[[], None]) -> None:
        super().__init__(layout, manifest or Manifest())
        self.exists, self._check_lock = manifest is not None, check_lock
        self._holders: dict[str, dict[str, set[str]]] = {}  # by table and source: part ids

    def commit(self, change: Change | None = None) -> None:
        """Also records whatever has been changed in `manifest`."""
        change, manifest, home = change or Change(), self.manifest, self.layout.home
        phases: list[list[Step]] = [[], [], [], []]
        phases[2] += [(staged, name) for name, staged in change.outputs.items()]
        known = set(manifest.parts)
        for (table, part_id), size in change.parts.items():
            phase = (table != "files") if part_id in known or size is None else 2 + (table == "files")
            staged = None if size is None else staged_name(table, part_id)
            phases[phase].append((staged, home + part_name(table, part_id)))
            sizes = manifest.parts.pop(part_id, {}) | {table: size}
            if part_id != EMPTY_ID and (kept := {name: each for name, each in sizes.items() if each is not None}):
                manifest.parts[part_id] = kept
        manifest.format_1 = {key: value for key, value in manifest.format_1.items() if key in manifest.parts}
        manifest.format_version, manifest.pending = FORMAT_VERSION, [phase for phase in phases if phase]
        self._save()
        self.finish_commit()
        for (table, part_id), size in change.parts.items():
            if table in self._holders and size is not None and part_id != EMPTY_ID:
                for source in self.part(part_id).read(table, ["source"])["source"].unique().to_pylist():
                    self._holders[table].setdefault(source, set()).add(part_id)

    def _save(self) -> None:
        self._check_lock()
        self.layout.write_json(self.layout.at(MANIFEST), asdict(self.manifest))
        self.exists = True

    def finish_commit(self) -> None:
        def take(step: Step) -> None:
            self._check_lock()
            staged, target = step[0], joined(self.layout.root, f"/{step[1]}")
            if staged is None:
                self.layout.store.delete([target])
            else:
                with suppress(FileNotFoundError):  # moved before the job was killed
                    self.layout.store.move(self.layout.work(staged), target)

        if self.manifest.pending:
            with ThreadPoolExecutor(16) as pool:
                for phase in self.manifest.pending:
                    list(pool.map(take, phase))
            self.manifest.pending = []
            self._save()

    def create(self, tables: Iterable[str], change: Change, again: bool = False) -> None:
        """Stage an empty part for each table that lacks one."""
        with staging(self.layout, EMPTY_ID) as writer:
            for table in tables:
                if again or EMPTY_ID not in self.layout.part_sizes(table):
                    writer.write(table, SCHEMAS[table].empty_table(), even_if_empty=True)
        change.add(writer.staged)

    def refuse_foreign(self, tables: Iterable[str]) -> None:
        """Readers of a table would trip over anything else in its folder."""
        for table in tables:
            names = self.layout.store.sizes(self.layout.at(table))
            if not any(map(PART.fullmatch, names)) and (name := next((n for n in names if n[0] != "."), None)):
                raise FaceparseError(
                    f"{self.layout.at(table)}/{name} is not faceparse's and is in the way of a table: "
                    "move it, or choose another --output"
                )

    def rewrite(
        self, part_id: str, tables: Iterable[str], edit: Edit, change: Change, origin: Part | None = None
    ) -> None:
        """Stage the edited rows of a part, or of `origin`, as that part."""
        part = origin or self.part(part_id)
        tables = [table for table in tables if table in part.locations]
        with staging(self.layout, part_id) as writer:
            for table in tables:
                for rows in part.groups(table):
                    writer.write(table, edit(table, rows))
        change.parts |= {(table, part_id): None for table in tables}
        change.add(writer.staged)

    def holders(self, table: str, sources: Iterable[str]) -> set[str]:
        """The parts that may have rows of the sources."""
        if table not in self._holders:
            self._holders[table] = {}
            pairs = self.read(table, ["source"]).group_by(["source", "part"], use_threads=False).aggregate([])
            for source, part_id in zip(*pairs.to_pydict().values(), strict=True):
                self._holders[table].setdefault(source, set()).add(part_id)
        found = {part_id for source in sources for part_id in self._holders[table].get(source, ())}
        return found & self.manifest.parts.keys()

    def evict(self, sources: Collection[str], families: Iterable[tuple[str, ...]], change: Change) -> None:
        """Stage the removal of the sources' rows. A family is tables that share parts; its last tells which."""

        unwanted = pa.array(sources, pa.string())

        def without(_: str, rows: pa.Table) -> pa.Table:
            return rows.filter(pc.invert(of_sources(rows, unwanted)))

        for tables in families:
            with ThreadPoolExecutor(4) as pool:
                rewrite = partial(self.rewrite, tables=tables, edit=without, change=change)
                list(pool.map(rewrite, self.holders(tables[-1], sources)))

    def drop(self, tables: Iterable[str], change: Change, empty_too: bool = False) -> None:
        """Every part that is there, also those that the manifest does not list."""
        for table in tables:
            ids = {*self.layout.part_sizes(table), *self.manifest.holding(table)}
            change.parts |= {(table, part_id): None for part_id in ids if empty_too or part_id != EMPTY_ID}

    def replace(self, change: Change, **tables: pa.Table) -> None:
        """Stage whole tables as one new part."""
        self.drop(tables, change)
        with staging(self.layout, new_id()) as writer:
            for table, rows in tables.items():
                writer.write(table, rows.select(SCHEMAS[table].names).cast(SCHEMAS[table]))
        change.add(writer.staged)

    def sweep(self, keep: Callable[[str], bool] = lambda _: False) -> None:
        """Empty _work."""
        self._check_lock()
        self.layout.store.delete([self.layout.work(name) for name in self.layout.scratch() if not keep(name)])


@contextmanager
def open_ledger(layout: Layout, tables: Iterable[str] = ()) -> Iterator[Ledger]:
    """Take the lock, and finish the commit that a killed job left. With no `tables` to create, it must be an index."""
    with failing_to(f"write to {layout.root}"):
        if layout.read_json(layout.at(MANIFEST)) is None:
            if not tables:
                raise FaceparseError(f"{layout.root} is not a faceparse index")
            Ledger(layout, None, lambda: None).refuse_foreign(tables)
        with locked(layout.root, layout.work(LOCK)) as check:
            ledger = Ledger(layout, read_manifest(layout), check)
            ledger.finish_commit()
            yield ledger
