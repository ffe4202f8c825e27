"""`faceparse merge`: join indexes into one."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from faceparse.errors import FaceparseError
from faceparse.run.changes import Entry, entries
from faceparse.settings import Settings
from faceparse.stages.group import merged_people
from faceparse.storage.locations import Location, locate, real_location, stat
from faceparse.tables.index import open_index
from faceparse.tables.layout import Layout, new_id
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.part import of_sources
from faceparse.tables.repair import make_sound
from faceparse.tables.schemas import DETECTED, EMBEDDED, INDEX_TABLES
from faceparse.tables.snapshot import Snapshot
from faceparse.wording import counted


def merge(locations: Iterable[Location], output: Location) -> str:
    """Add the indexes to `output`, which may be new or an index, all at once. They stay as they are.

    Returns what was done, in words.
    """
    layout = Layout(locate(output))
    roots = {
        real_location(root): root
        for root in map(locate, [locations] if isinstance(locations, str | os.PathLike) else locations)
    }
    roots.pop(real_location(layout.root), None)
    if not (others := [open_index(root).snapshot for root in roots.values()]):
        raise FaceparseError("give at least one index other than the output")
    _refuse_unlike(others)
    with open_ledger(layout, DETECTED) as ledger:
        _refuse_unlike([ledger, *others] if ledger.exists else others)
        make_sound(ledger)
        snapshots, manifest, change = [ledger, *others], ledger.manifest, Change()
        known = list(map(entries, snapshots))
        chosen = _choose(known)
        ledger.evict(known[0].keys() - chosen[0], (DETECTED, EMBEDDED), change)

        def copy(snapshot: Snapshot, part_id: str, sources: pa.Array) -> None:
            part, tables = snapshot.part(part_id), (*DETECTED, *EMBEDDED)
            ledger.rewrite(new_id(), tables, lambda _, rows: rows.filter(of_sources(rows, sources)), change, part)

        with ThreadPoolExecutor(4) as pool:
            wanted = [pa.array(sources, pa.string()) for sources in chosen[1:]]
            copies = [
                pool.submit(copy, one, part, own)
                for one, own in zip(others, wanted, strict=True)
                for part in one.manifest.parts
            ]
        for done in copies:
            done.result()
        if not ledger.exists:
            manifest.adopt(others[0].manifest.recipe)
        for other in others:
            manifest.made_with = other.manifest.made_with | manifest.made_with
            manifest.roots, manifest.embedder = (
                sorted({*manifest.roots, *other.manifest.roots}),
                manifest.embedder or other.manifest.embedder,
            )
        ledger.refuse_foreign(tables := INDEX_TABLES if manifest.embedder else DETECTED)
        ledger.create(tables, change)
        if manifest.embedder:
            manifest.embedder.pop("grouped_with", None)  # so that the next grouping compares everyone
            ledger.replace(change, **merged_people(snapshots, chosen))
        ledger.commit(change)
    total, twice = sum(map(len, chosen)), sum(map(len, known)) - sum(map(len, chosen))
    lines = [f"{layout.root} now has {counted(total, 'file')}."]
    lines += [f"{counted(twice, 'file')} in more than one index came from the better or newer copy."] * bool(twice)
    lines += ["Run `faceparse people` on it to find the people who are in more than one."] * bool(manifest.embedder)
    return "\n".join(lines)


def _refuse_unlike(snapshots: list[Snapshot]) -> None:
    first, defaults = snapshots[0], Settings().deciding_rows()
    embedders = {(one.manifest.embedder or {}).get("own_model") for one in snapshots if one.manifest.embedder}
    for other in snapshots[1:]:
        a, b = first.manifest.recipe, other.manifest.recipe
        if (
            changes := b.differences(a, defaults)
            or a.differences(b, defaults)
            or ["another people.model"] * (len(embedders) > 1)
        ):
            raise FaceparseError(
                f"{first.layout.root} and {other.layout.root} have different settings: {'; '.join(changes[:3])}"
            )


def _choose(known: list[dict[str, Entry]]) -> list[set[str]]:
    """The files to take from each index. Of two copies, that which matches the file now wins, then the fuller."""
    holders: dict[str, list[int]] = {}
    for at, files in enumerate(known):
        for source in files:
            holders.setdefault(source, []).append(at)
    chosen: list[set[str]] = [set() for _ in known]
    for source, places in holders.items():
        copies, now = {at: known[at][source] for at in places}, None
        if len({copy[:2] for copy in copies.values()}) > 1:
            with suppress(OSError):
                now = stat(source).version
        best = max(
            places,
            key=lambda at: (copies[at].frames > 0, copies[at][:2] == now, copies[at].status == "ok", copies[at].frames),
        )
        chosen[best].add(source)
    return chosen
