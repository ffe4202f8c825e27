"""`faceparse search`: the appearances that look like the face in a photo."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.commands.people import chosen_embedder
from faceparse.errors import FaceparseError
from faceparse.library import read_photo
from faceparse.picture import Bytes
from faceparse.settings import Settings
from faceparse.stages.group import vectors_of
from faceparse.storage.locations import Location
from faceparse.tables.index import Index, ask
from faceparse.tables.part import of_sources
from faceparse.vision.embedder import LEAST_CERTAINTY, Embedder, unit
from faceparse.vision.faces import Floats
from faceparse.vision.parser import Parser
from faceparse.wording import clock

_KEY = ["source", "best_frame", "best_face"]
_SHOWN = ["track_id", "face", "best_time_s", "first_time_s", "end_time_s"]


@dataclass(frozen=True)
class Match:
    source: str
    track_id: int | None
    face: int | None
    frame: int  # of its best face
    time_s: float  # the same
    first_time_s: float
    end_time_s: float
    similarity: float
    person_id: int | None
    name: str | None

    def __str__(self) -> str:
        place = (
            f"face {self.face}"
            if self.track_id is None
            else f"track {self.track_id}, {clock(self.first_time_s)} to {clock(self.end_time_s)}"
        )
        person = "" if self.person_id is None else f"  person {self.person_id}{f' ({self.name})' if self.name else ''}"
        return f"{self.similarity:.2f}  {self.source}  {place}{person}"


def vector_in(photo: Location | Bytes, face: int | None, parser: Parser, embedder: Embedder, advice: str) -> Floats:
    """The unit vector of the photo's one face, or of that face, counting from 1 on the left."""
    picture, name = read_photo(photo), "the photo" if isinstance(photo, np.ndarray) else photo
    faces = parser.still(picture).faces
    faces = faces[np.argsort(faces["box"][:, 0])]
    if not len(faces):
        raise FaceparseError(f"no face was found in {name}")
    if not 1 <= (face or 0) <= len(faces) and (len(faces) > 1 or face is not None):
        places = (
            f"{n} at x {x:.0f}, y {y:.0f}, {height:.0f} px high"
            for n, (x, y, _, height) in enumerate(faces["box"][:12].tolist(), 1)
        )
        more = "; and more" * (len(faces) > 12)
        raise FaceparseError(f"which face in {name}? {advice} From the left they are: {'; '.join(places)}{more}")
    return unit(embedder(picture, faces[(face or 1) - 1 :][:1])[0])


def search(location: Location, photo: Location | Bytes, *, face: int | None = None, limit: int = 100) -> list[Match]:
    """Best first; empty if nothing is close enough. `face` picks one of several, counting from 1 on the left."""
    return ask(location, lambda index: _search(index, photo, face, limit))


def _search(index: Index, photo: Location | Bytes, face: int | None, limit: int) -> list[Match]:
    snapshot = index.snapshot
    if not (record := snapshot.manifest.embedder):
        raise FaceparseError(f"{index.location} has no embeddings: run `faceparse people` on it")
    settings, models = chosen_embedder(snapshot.manifest, Settings(), refresh=False)
    if models.people_fingerprint != record["model"]:
        raise FaceparseError(f"{index.location} was embedded by another release's model: run `faceparse people` on it")
    vector = vector_in(photo, face, Parser(settings, models), Embedder(models, settings.people), "Add --face N.")

    def close_in(part_id: str) -> list[pa.Table]:
        found = []
        for rows in snapshot.part(part_id).groups("embeddings", [*_KEY, *_SHOWN, "vector", "certainty", "model"]):
            if len(
                rows := rows if pc.all(own := pc.equal(rows["model"], record["model"])).as_py() else rows.filter(own)
            ):
                similarity = cv2.convertFp16(vectors_of(rows).view(np.int16)) @ vector
                close = (similarity >= settings.people.least_similarity) & (
                    rows["certainty"].to_numpy() >= LEAST_CERTAINTY
                )
                found.append(
                    rows.drop_columns("vector").append_column("similarity", pa.array(similarity)).filter(close)
                )
        return found

    with ThreadPoolExecutor(4) as pool:
        found = [rows for part in pool.map(close_in, snapshot.manifest.holding("embeddings")) for rows in part]
    if not found:
        return []
    best = pa.concat_tables(found).sort_by([("similarity", "descending"), ("source", "ascending")])[:limit]
    appearances, people = (
        snapshot.read("appearances", [*_KEY, "person_id"]),
        snapshot.read("people", ["person_id", "name"]),
    )
    rows = appearances.filter(of_sources(appearances, best["source"].unique())).to_pylist()
    persons = {tuple(row[name] for name in _KEY): row["person_id"] for row in rows}
    names = dict(
        zip(*people.filter(pc.is_valid(people["name"])).drop_columns("part").to_pydict().values(), strict=True)
    )
    matches = []
    for row in best.to_pylist():
        person = persons.get(tuple(row[name] for name in _KEY))
        place = (row[name] for name in ("source", "track_id", "face", "best_frame", *_SHOWN[2:]))
        matches.append(Match(*place, min(row["similarity"], 1), person, names.get(person)))  # type: ignore[call-arg]
    return matches
