"""Bring an index to today's format, and record what it has lost, before anything is added to it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa

from faceparse.errors import FaceparseError
from faceparse.tables.layout import EMPTY_ID, MANIFEST
from faceparse.tables.ledger import Change, Ledger
from faceparse.tables.part import of_sources
from faceparse.tables.schemas import DETECTED, FILES
from faceparse.tables.staging import staging

ROWS_LOST = "some of its rows were lost from the index"
_PARTS_A_COMMIT = 32  # bounds the space that migrating needs


def make_sound(ledger: Ledger) -> None:
    layout, manifest = ledger.layout, ledger.manifest
    if not ledger.exists:
        if layout.part_sizes("files").keys() - {EMPTY_ID}:
            raise FaceparseError(f"{layout.at(MANIFEST)} is missing: restore it, or start again with --overwrite")
        return
    if manifest.format_version == 1:  # its jobs moved parts in before they committed them
        ledger.drop(DETECTED, change := Change())
        ledger.commit(Change({key: None for key in change.parts if key[1] not in manifest.parts}))
    ledger.check()
    if ledger.lost:
        _record_losses(ledger)
    while batch := list(islice(manifest.format_1, _PARTS_A_COMMIT)):
        _migrate(ledger, batch)


def _record_losses(ledger: Ledger) -> None:
    """The files of a damaged part become `partial` with `retry`, and keep their other rows until they are redone."""
    change = Change({(table, part_id): None for part_id, tables in ledger.lost.items() for table in tables})
    for part_id, tables in ledger.lost.items():
        if set(tables).isdisjoint(DETECTED) or "files" not in ledger.manifest.parts[part_id]:
            continue  # `faceparse people` makes the other stages' rows where they are missing
        part = ledger.part(part_id)
        rows = part.read("files").to_pylist()
        if "files" in tables:
            sources = {
                name for table in DETECTED for name in part.read(table, ["source"])["source"].unique().to_pylist()
            }
            rows = [{"source": source, "frames": 1, "faces": 0, "size_bytes": 0, "stamp": ""} for source in sources]
        for row in rows:
            row |= {"status": "partial", "error": ROWS_LOST, "retry": True} if row["frames"] else {}
        with staging(ledger.layout, part_id) as writer:
            writer.write("files", pa.Table.from_pylist(rows, FILES))
        change.add(writer.staged)
    ledger.lost = {}
    ledger.commit(change)


def _migrate(ledger: Ledger, part_ids: list[str]) -> None:
    change = Change()

    def migrate(part_id: str) -> None:
        # A job that was killed while it removed a file's rows has taken them only from `files`.
        sources = ledger.part(part_id).read("files", ["source"])["source"]
        ledger.rewrite(part_id, DETECTED, lambda _, rows: rows.filter(of_sources(rows, sources)), change)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, part_ids))
    for part_id in part_ids:
        del ledger.manifest.format_1[part_id]
    if not ledger.manifest.format_1:  # readers take a table's columns from its empty part, so that changes last
        ledger.create(DETECTED, change, again=True)
    ledger.commit(change)
