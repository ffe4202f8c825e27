"""The group stage: `embeddings` and the user's `corrections` to `appearances` and `people`."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.tables.ledger import Change, Ledger
from faceparse.tables.part import of_sources
from faceparse.tables.schemas import GROUPED, SCHEMAS
from faceparse.tables.snapshot import Snapshot
from faceparse.vision.boxes import iou
from faceparse.vision.faces import BOX

NOBODY = -1
_KEY = ["source", "best_frame", "best_face"]  # an appearance's best face, which has no nulls
_LEAST_ID = 10**8  # ids have nine digits and come from a hash, so that two indexes seldom use the same one
Tables = dict[str, pa.Table]


def stored(snapshot: Snapshot) -> Tables:
    return {table: snapshot.read(table).drop_columns("part") for table in GROUPED}


def ids_of(appearances: pa.Table) -> np.ndarray:
    return appearances["person_id"].fill_null(NOBODY).to_numpy().copy()


def with_ids(appearances: pa.Table, ids: np.ndarray) -> pa.Table:
    kept = [name for name in SCHEMAS["appearances"].names if name != "person_id"]
    return appearances.select(kept).append_column("person_id", pa.array(ids, pa.int64(), mask=ids == NOBODY))


def names_of(tables: Tables) -> dict[int, str]:
    """A name is kept with its corrections too, so that it outlasts the reindexing of every file that it is in."""
    named = (tables[table].filter(pc.is_valid(tables[table]["name"])) for table in ("corrections", "people"))
    return {
        number: name
        for rows in named
        for number, name in zip(rows["person_id"].to_pylist(), rows["name"].to_pylist(), strict=True)
    }


def summed_up(appearances: pa.Table, corrections: pa.Table, names: dict[int, str]) -> Tables:
    """The stage's three tables, with `people` counted from the appearances."""
    rows = appearances.filter(pc.is_valid(appearances["person_id"])).sort_by(
        [("quality", "descending"), ("source", "ascending")]
    )
    rows = rows.append_column("seconds", pc.subtract(rows["end_time_s"], rows["first_time_s"]))
    sums = [("source", "count"), ("source", "count_distinct"), ("seconds", "sum"), *((name, "first") for name in _KEY)]
    people = rows.group_by("person_id", use_threads=False).aggregate(sums)
    people = people.rename_columns(["person_id", *SCHEMAS["people"].names[2:]])
    people = people.sort_by([("seconds", "descending"), ("appearances", "descending"), ("person_id", "ascending")])

    def named(table: pa.Table) -> pa.Table:
        column = pa.array(map(names.get, table["person_id"].to_pylist()), pa.string())
        return table.select([name for name in table.schema.names if name != "name"]).append_column("name", column)

    return {"appearances": appearances, "people": named(people), "corrections": named(corrections)}


def commit(ledger: Ledger, tables: Tables, change: Change | None = None) -> None:
    ledger.replace(change := change or Change(), **tables)
    ledger.commit(change)


def recount(ledger: Ledger) -> None:
    """After some appearances have gone."""
    if ledger.manifest.holding("people"):
        tables = stored(ledger)
        commit(ledger, summed_up(tables["appearances"], tables["corrections"], names_of(tables)))


def _places(rows: pa.Table, among: pa.Table, keys: list[str], their_keys: list[str]) -> np.ndarray:
    """For each row, the place of a row among the others that has the same keys, or -1."""
    left = rows.select(keys).append_column("own", pa.array(np.arange(len(rows))))
    right = among.select(their_keys).append_column("other", pa.array(np.arange(len(among))))
    found, places = left.join(right, keys, their_keys, "inner"), np.full(len(rows), -1)
    places[found["own"].to_numpy()] = found["other"].to_numpy()
    return places


def corrected_places(snapshot: Snapshot, corrections: pa.Table, appearances: pa.Table) -> np.ndarray:
    """The appearance that each correction is about, or -1. A file indexed anew is searched by frame and box."""
    places = _places(
        corrections, appearances, ["source", "frame", "x", "y"], ["source", "best_frame", "best_x", "best_y"]
    )
    if not len(astray := np.flatnonzero(places < 0)):
        return places
    sources = corrections["source"].take(astray).unique()
    files = snapshot.read("files", ["source"])
    parts = dict(zip(*files.filter(of_sources(files, sources)).to_pydict().values(), strict=True))
    opened = {part_id: snapshot.part(part_id) for part_id in set(parts.values())}
    nearby = np.flatnonzero(of_sources(appearances, sources))
    columns = appearances.take(nearby).select(["source", "track_id", "best_frame", "face"]).to_pydict().values()
    by_key = {
        (source, track) if track is not None else (source, *face): at
        for at, source, track, *face in zip(nearby, *columns, strict=True)
    }
    for at, row in sorted(
        zip(astray, corrections.take(astray).to_pylist(), strict=True), key=lambda pair: pair[1]["source"]
    ):
        if (source := row["source"]) in parts:
            faces = opened[parts[source]].rows_of("faces", source, ["frame", "track_id", "face", *BOX])
            faces = faces.filter(pc.equal(faces["frame"], row["frame"]))
            overlaps = iou(np.array([[row[name] for name in BOX]]), np.column_stack([faces[name] for name in BOX]))[0]
            if overlaps.max(initial=0) > 0.5:
                face = faces.to_pylist()[overlaps.argmax()]
                key = (source, row["frame"], face["face"]) if face["track_id"] is None else (source, face["track_id"])
                places[at] = by_key.get(key, -1)
    return places


def current_embeddings(snapshot: Snapshot, columns: list[str] | None = None) -> pa.Table:
    """Those of the index's present model. Vectors of different models are never compared."""
    rows = snapshot.read("embeddings", columns and [*columns, "model"])
    current = pc.equal(rows["model"], (snapshot.manifest.embedder or {}).get("model", ""))
    return rows if pc.all(current).as_py() else rows.filter(current)


def vectors_of(rows: pa.Table, column: str = "vector") -> np.ndarray:
    chunks = [chunk.flatten().to_numpy().reshape(len(chunk), -1) for chunk in rows[column].chunks if len(chunk)]
    return np.concatenate(chunks) if chunks else np.zeros((0, 1), np.float16)


def regroup(ledger: Ledger, threshold: float, afresh: bool) -> int:
    """Group the appearances that are new, or all of them, and commit the result. Returns the number of people."""
    tables, rows = stored(ledger), current_embeddings(ledger)
    rows = rows.sort_by([(name, "ascending") for name in _KEY])  # so that the order of the parts makes no difference
    before = _places(rows, tables["appearances"], _KEY, _KEY)
    record: dict[str, Any] = ledger.manifest.embedder or {}
    made_with = [record["model"], threshold]
    afresh = afresh or record.get("grouped_with", made_with) != made_with
    fresh = np.full(len(rows), afresh or "grouped_with" not in record) | (before < 0)
    if not fresh.any() and len(rows) == len(tables["appearances"]):
        return len(tables["people"])
    from faceparse.vision.grouping import Appearances, group

    old = np.append(ids_of(tables["appearances"]), NOBODY)[before]
    places, corrections = corrected_places(ledger, tables["corrections"], rows), tables["corrections"]
    persons, belongs = (
        corrections["person_id"].to_numpy()[places >= 0],
        corrections["belongs"].to_numpy(False)[places >= 0],
    )
    places, names = places[places >= 0], names_of(tables)
    pinned = np.full(len(rows), NOBODY)
    pinned[places[belongs]] = persons[belongs]
    old = np.where(pinned == NOBODY, old, pinned)
    files = rows["source"].combine_chunks().dictionary_encode().indices.to_numpy()
    spans = np.column_stack([files, rows["first_frame"], rows["last_frame"]])
    starts = pinned if afresh else old
    members = dict(zip(starts.tolist(), range(len(rows)), strict=True))
    apart = [
        (at, members[person])
        for at, person in zip(places[~belongs].tolist(), persons[~belongs].tolist(), strict=True)
        if person in members
    ]
    titles = np.unique(["", *(names.get(number, "") for number in starts.tolist())], return_inverse=True)[1][1:]
    given = Appearances(
        vectors_of(rows),
        vectors_of(rows, "outfit"),
        rows["certainty"].to_numpy(),
        spans,
        starts,
        fresh,
        titles,
        np.array(apart, int).reshape(-1, 2),
    )
    ids = _inherited(group(given, threshold), old, pinned, names, rows)
    record["grouped_with"] = made_with
    commit(ledger, result := summed_up(with_ids(rows, ids), _renamed(corrections, old, ids, pinned), names))
    return len(result["people"])


def _inherited(
    groups: np.ndarray, old: np.ndarray, pinned: np.ndarray, names: dict[int, str], rows: pa.Table
) -> np.ndarray:
    """Each group takes the id that the user gave it, else the one that most of its members had, else a new one."""
    had = (groups != NOBODY) & (old != NOBODY)
    shared = Counter(zip(groups[had].tolist(), old[had].tolist(), strict=True))
    fixed = set(zip(groups[pinned != NOBODY].tolist(), pinned[pinned != NOBODY].tolist(), strict=True))
    ids, taken = {NOBODY: NOBODY}, set()
    for pair in sorted(shared, key=lambda pair: (pair not in fixed, pair[1] not in names, -shared[pair], pair[1])):
        if pair[0] not in ids and pair[1] not in taken:
            ids[pair[0]] = pair[1]
            taken.add(pair[1])
    taken |= {*old.tolist(), *names}
    numbers, firsts = np.unique(groups, return_index=True)
    for number, key in zip(
        numbers.tolist(), zip(*rows.select(_KEY).take(firsts).to_pydict().values(), strict=True), strict=True
    ):
        if number not in ids:
            ids[number] = new_person_id(key, taken)
    return np.array([ids[number] for number in numbers.tolist()], np.int64)[np.searchsorted(numbers, groups)]


def new_person_id(seed: object, taken: set[int]) -> int:
    number = _LEAST_ID + int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:8]) % (9 * _LEAST_ID)
    while number in taken:
        number += 1
    taken.add(number)
    return number


def _renamed(corrections: pa.Table, old: np.ndarray, new: np.ndarray, pinned: np.ndarray) -> pa.Table:
    """Corrections follow a person who has been found to be another."""
    absorbed = ~np.isin(old, new) & (new != NOBODY) | (pinned != NOBODY)
    return renumbered(corrections, dict(zip(old[absorbed].tolist(), new[absorbed].tolist(), strict=True)))


def renumbered(rows: pa.Table, ids: dict[int, int]) -> pa.Table:
    places = pc.index_in(rows["person_id"], pa.array(ids, pa.int64()))
    column = pc.coalesce(pa.array(ids.values(), pa.int64()).take(places), rows["person_id"])
    return rows.set_column(rows.schema.get_field_index("person_id"), "person_id", column)


def merged_people(snapshots: list[Snapshot], chosen: list[set[str]]) -> Tables:
    """Of indexes that are being merged. An id in two of them is one person only if they share a file."""
    appearances, corrections, names = list[pa.Table](), list[pa.Table](), dict[int, str]()
    seen: set[tuple[int, str]] = set()
    for snapshot, sources in zip(snapshots, chosen, strict=True):
        tables = stored(snapshot)
        rows = tables["appearances"]
        own = set(zip(rows["person_id"].fill_null(NOBODY).to_pylist(), rows["source"].to_pylist(), strict=True))
        numbers, earlier = {number for number, _ in own} - {NOBODY}, {number for number, _ in seen}
        clashes, taken = numbers & earlier - {number for number, _ in own & seen}, numbers | earlier
        ids = {number: new_person_id((number, len(appearances)), taken) for number in sorted(clashes)}
        seen |= {(ids.get(number, number), source) for number, source in own}
        names = {ids.get(number, number): name for number, name in names_of(tables).items()} | names
        appearances.append(renumbered(rows.filter(of_sources(rows, sources)), ids))
        corrections.append(renumbered(tables["corrections"], ids))
    together = pa.concat_tables(corrections)
    return summed_up(
        pa.concat_tables(appearances), together.group_by(together.schema.names, use_threads=False).aggregate([]), names
    )
