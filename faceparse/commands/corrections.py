"""Name, join, correct and forget people. Each returns what it did, in words."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.stages.group import (
    NOBODY,
    commit,
    corrected_places,
    ids_of,
    names_of,
    renumbered,
    stored,
    summed_up,
    with_ids,
)
from faceparse.storage.locations import Location, locate
from faceparse.tables.index import Index
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, Ledger, open_ledger
from faceparse.tables.repair import make_sound
from faceparse.tables.schemas import CORRECTIONS, EMBEDDED, GROUPED
from faceparse.vision.faces import BOX
from faceparse.wording import counted, plain

Person = int | str  # an id or a name


def find_person(people: pa.Table, person: Person) -> int:
    ids, names = people["person_id"].to_pylist(), people["name"].to_pylist()
    if not ids:
        raise FaceparseError("the index has no people: run `faceparse people` on it")
    if str(person).isdecimal() and int(person) in ids:
        return int(person)
    found = [number for number, name in zip(ids, names, strict=True) if name == person]
    found = found or [
        number for number, name in zip(ids, names, strict=True) if name and plain(name) == plain(str(person))
    ]
    if len(found) > 1:
        raise FaceparseError(
            f"{len(found)} people are named {person}: give one of the ids {', '.join(map(str, found[:9]))}"
        )
    if not found:
        raise FaceparseError(f"no person has the id or the name {person}")
    return found[0]


class _Editing:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.change, tables = ledger, Change(), stored(ledger)
        self.appearances, self.people, self.corrections = (tables[table] for table in GROUPED)
        self.ids, self.names = ids_of(self.appearances), names_of(tables)

    def record(self, chosen: np.ndarray, person: int, belongs: bool) -> None:
        """Say of the chosen appearances whether they are that person, in place of what was said of it before."""
        places = corrected_places(self.ledger, self.corrections, self.appearances)
        about_it = (self.corrections["person_id"].to_numpy() == person) & np.append(chosen, False)[places]
        rows, count = self.appearances.filter(chosen), int(chosen.sum())
        columns = [rows["source"], *(rows[f"best_{name}"] for name in ("frame", *BOX))]
        columns += [pa.repeat(person, count), pa.nulls(count, pa.string()), pa.repeat(belongs, count)]
        self.corrections = pa.concat_tables([self.corrections.filter(~about_it), pa.table(columns, CORRECTIONS)])


@contextmanager
def _editing(location: Location) -> Iterator[_Editing]:
    with open_ledger(Layout(locate(location))) as ledger:
        make_sound(ledger)
        yield (edit := _Editing(ledger))
        commit(ledger, summed_up(with_ids(edit.appearances, edit.ids), edit.corrections, edit.names), edit.change)


def name_person(location: Location, person: Person, name: str) -> str:
    """Their present appearances stay theirs through any regrouping. An empty name takes the name away."""
    with _editing(location) as edit:
        number = find_person(edit.people, person)
        edit.names.pop(number, None)
        if name := name.strip():
            edit.names[number] = name
            edit.record(edit.ids == number, number, True)
    return f"Person {number} is now {name or 'unnamed'}."


def join_people(location: Location, *persons: Person) -> str:
    """They become the first, who takes another's name if they have none."""
    with _editing(location) as edit:
        first, *others = dict.fromkeys(find_person(edit.people, person) for person in persons)
        if not others:
            raise FaceparseError("give two different people to join")
        names = [name for number in (first, *others) if (name := edit.names.pop(number, None))]
        if names:
            edit.names[first] = names[0]
        edit.ids[np.isin(edit.ids, others)] = first
        edit.corrections = renumbered(edit.corrections, dict.fromkeys(others, first))
        edit.record(edit.ids == first, first, True)
    return f"Person {first} now has {counted(int((edit.ids == first).sum()), 'appearance')}."


def remove_appearance(
    location: Location, source: Location, *, track_id: int | None = None, face: int | None = None, frame: int = 0
) -> str:
    """Take a track, or a face in a still, out of its person for good. `frame` is a page of a TIFF."""
    if (track_id is None) == (face is None):
        raise FaceparseError("give either a track or a face")
    with _editing(location) as edit:
        name = Index(edit.ledger).file(source)[0]["source"]
        own = (
            pc.field("track_id") == track_id
            if face is None
            else (pc.field("face") == face) & (pc.field("best_frame") == frame)
        )
        numbered = edit.appearances.append_column("place", pa.array(np.arange(len(edit.ids))))
        chosen = np.isin(np.arange(len(edit.ids)), numbered.filter((pc.field("source") == name) & own)["place"])
        if not chosen.any() or (person := int(edit.ids[chosen][0])) == NOBODY:
            raise FaceparseError(f"no person has {f'track {track_id}' if face is None else f'face {face}'} of {name}")
        edit.ids[chosen] = NOBODY
        edit.record(chosen, person, False)
        edit.record(edit.ids == person, person, True)  # or a regrouping could give their id to the one taken out
    return f"Person {person} now has {counted(int((edit.ids == person).sum()), 'appearance')}."


def forget_person(location: Location, person: Person) -> str:
    """Erase their vectors, name and corrections. Their faces stay in `faces`, and belong to nobody."""
    with _editing(location) as edit:
        number = find_person(edit.people, person)
        rows = edit.appearances.filter(edit.ids == number).select(["source", "best_frame", "best_face"])
        keys = set(zip(*rows.to_pydict().values(), strict=True))

        def erased(_: str, embeddings: pa.Table) -> pa.Table:
            """The row stays, so that the file is not embedded again."""
            own = np.array(
                [key in keys for key in zip(*embeddings.select(rows.schema.names).to_pydict().values(), strict=True)]
            )
            columns = {"certainty": pa.array(embeddings["certainty"].to_numpy() * ~own)}
            for name in "vector", "outfit":
                lists = embeddings[name].combine_chunks()
                values = np.where(own.repeat(pc.list_value_length(lists)), np.float16(0), lists.flatten().to_numpy())
                columns[name] = pa.ListArray.from_arrays(lists.offsets, values, lists.type)
            return pa.table(
                [columns.get(name, embeddings[name]) for name in embeddings.schema.names], embeddings.schema
            )

        for part_id in edit.ledger.holders("embeddings", rows["source"].unique().to_pylist()):
            edit.ledger.rewrite(part_id, EMBEDDED, erased, edit.change)
        edit.ids[edit.ids == number] = NOBODY
        edit.names.pop(number, None)
        edit.corrections = edit.corrections.filter(pc.field("person_id") != number)
        edit.ledger.sweep(lambda name: not name.startswith("piece-"))  # a stopped job's may hold vectors
    return f"Forgot person {number} and the embeddings of their {counted(len(keys), 'appearance')}."


def forget_people(location: Location) -> str:
    """Delete every embedding, person, name and correction."""
    with open_ledger(Layout(locate(location))) as ledger:
        make_sound(ledger)
        ledger.drop((*EMBEDDED, *GROUPED), change := Change(), empty_too=True)
        ledger.manifest.embedder = None
        ledger.commit(change)
        ledger.sweep()  # a stopped job's pieces may hold vectors
    return "Deleted every embedding, person, name and correction."
