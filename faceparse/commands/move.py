"""`faceparse move`: follow an archive to another folder or bucket."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.run.changes import entries
from faceparse.stages.group import recount
from faceparse.storage.locations import Location, below, joined, locate, store_for
from faceparse.storage.store import failing_to
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.part import of_sources
from faceparse.tables.repair import make_sound
from faceparse.tables.schemas import INDEX_TABLES
from faceparse.wording import counted


def move(location: Location, old: Location, new: Location) -> str:
    """Rename the sources under `old` to lie under `new`, all at once. Returns what was done, in words.

    A file of the same size at its new place counts as the same file, since copying changes times and ETags.
    """
    old, new = locate(old), locate(new)
    if old == new:
        raise FaceparseError("the old prefix and the new are the same")
    with open_ledger(Layout(locate(location))) as ledger:
        make_sound(ledger)
        known = entries(ledger)
        names = {source: joined(new, rest) for source in known if (rest := below(source, old)) is not None}
        if not names:
            raise FaceparseError(f"{ledger.layout.root} has no file under {old}")
        with failing_to(f"list {new}"):
            there = {item.source: item.version for item in store_for(new).walk(new) if not item.error}
        stamps = {
            name: there[name][1]
            for source, name in names.items()
            if there.get(name, (-1,))[0] == known[source].size_bytes
        }
        if not stamps:
            raise FaceparseError(
                f"none of the {counted(len(names), 'file')} under {old} is under {new}: nothing was changed"
            )
        doubled = {source for source, name in names.items() if name in known and name not in names}

        def renamed(table: str, rows: pa.Table) -> pa.Table:
            if table not in ("people", "corrections") and doubled:  # it was indexed at its new place as well
                rows = rows.filter(pc.invert(of_sources(rows, doubled)))
            column = "best_source" if table == "people" else "source"
            coded = rows[column].combine_chunks().dictionary_encode()
            sources = pa.array([names.get(source, source) for source in coded.dictionary.to_pylist()], pa.string())
            at = rows.schema.get_field_index(column)
            rows = rows.set_column(at, rows.field(at), sources.take(coded.indices))
            if table == "files":
                fresh = map(stamps.get, rows["source"].to_pylist(), rows["stamp"].to_pylist())
                rows = rows.set_column(rows.schema.get_field_index("stamp"), "stamp", pa.array(fresh, pa.string()))
            return rows

        change, manifest = Change(), ledger.manifest
        parts = ledger.holders("files", names) | {
            part for part, sizes in manifest.parts.items() if "files" not in sizes
        }
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(ledger.rewrite, tables=INDEX_TABLES, edit=renamed, change=change), parts))
        manifest.roots = sorted(
            {root if (rest := below(root, old)) is None else joined(new, rest) for root in manifest.roots}
        )
        ledger.commit(change)
        if doubled:
            recount(ledger)
    lines = [f"Moved {counted(len(names), 'file')} from {old} to {new}."]
    if doubled:
        lines.append(f"{len(doubled):,} had been indexed at the new place too, so their old rows were dropped.")
    if unlike := len(names) - len(stamps):
        lines.append(
            f"{unlike:,} of them are missing there or differ in size. `faceparse index` redoes those that differ."
        )
    return "\n".join(lines)
