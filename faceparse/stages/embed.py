"""The embed stage: one vector for each track and each face in a still, from a few of its best faces."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from faceparse.stages.pixels import pictures
from faceparse.stages.stage import Task
from faceparse.tables.extents import EXTENT, embedding_fields, merged, sightings
from faceparse.tables.layout import Layout
from faceparse.tables.pieces import PieceReader
from faceparse.tables.result import Result
from faceparse.vision.embedder import Embedder
from faceparse.vision.faces import FACE, Faces
from faceparse.vision.models import Models
from faceparse.vision.records import Records, concatenate, record_type
from faceparse.vision.sampler import Chooser, Sampler, pooled, sample_type, samples_of
from faceparse.vision.settings import PeopleSettings

if TYPE_CHECKING:
    from faceparse.tables.part import Part
    from faceparse.tables.staging import PartWriter

_STRETCH_S = 0.6  # a track's best face in each such stretch is a candidate


class Embeddings:
    """What the two ways to embed share: in the detect stage's pass, and afterwards."""

    def __init__(self, settings: PeopleSettings, models: Models) -> None:
        self.embedder = Embedder(models, settings)
        self.sample_type = sample_type(self.embedder)
        self._fields = embedding_fields(self.embedder.size, models.people_fingerprint)

    def sampler(self) -> Sampler:
        return Sampler(self.embedder)

    def add(
        self, part: "PartWriter", source: str, tracks: Records | None, sampled: list[Faces], samples: Records
    ) -> None:
        """`sampled` are the faces that were embedded. In a still, which has no `tracks`, that is every face."""
        faces = concatenate(sampled, FACE)
        extents = sightings(faces, np.zeros(len(faces))) if tracks is None else tracks
        owners = np.arange(len(faces)) if tracks is None else np.searchsorted(tracks["track_id"], faces["track"])
        rows = np.zeros(len(extents), record_type(self._fields))
        for name in set(rows.dtype.names or ()) & set(EXTENT.names or ()):
            rows[name] = extents[name]
        rows["vector"], rows["outfit"], rows["certainty"] = pooled(samples[faces["sample"]], owners, len(rows))
        part.fields["embeddings"] = self._fields
        part.add(source, embeddings=rows)


class Embed:
    """Embeds files that are in the index already, without detecting again."""

    def __init__(self, _: Layout, settings: PeopleSettings, models: Models, parts: dict[str, "Part"]) -> None:
        from faceparse.stages.indexed import IndexedFiles  # the detect stage's workers need no Arrow

        models.verify()
        self._embeddings, self._files = Embeddings(settings, models), IndexedFiles(parts)

    def do(self, task: Task) -> Result | list[bytes]:
        result, file = task.result, self._files[task.result.item]
        result.kind, faces = file.row["kind"], file.records("faces")
        chooser, stretches = Chooser(), np.flatnonzero(np.diff(faces["time_s"] // _STRETCH_S)) + 1
        chosen = concatenate((stretch[chooser.choose(stretch)] for stretch in np.split(faces, stretches)), FACE)
        chosen["sample"], samples = np.arange(len(chosen)), []
        by_frame = np.split(chosen, np.flatnonzero(np.diff(chosen["frame"])) + 1)
        moments = [(int(each["frame"][0]), float(each["time_s"][0])) for each in by_frame]
        least_scale = min(self._embeddings.embedder.enough_px / chosen["box"][:, 3].min(), 1)
        for each, picture in zip(by_frame, pictures(task.file, file.row, moments, lambda *_: least_scale), strict=True):
            samples.append(samples_of(self._embeddings.embedder, picture, each))
            task.advance(len(samples), len(samples) / len(moments))
        tracks = np.zeros(0, EXTENT)
        if result.kind == "video":
            tracks, stored = merged(sightings(faces, faces["time_s"]), "track_id"), file.records("tracks")
            tracks["end_time_s"] = stored["end_time_s"][np.argsort(stored["track_id"])]
        task.piece.write(result, "embedded", tracks, chosen, np.concatenate(samples))
        result.count = len(moments)
        return result

    def merge(self, shards: list[Result], pieces: PieceReader, part: "PartWriter", tick: Callable[[], None]) -> int:
        (result,), count = shards, 0
        for tracks, faces, samples in pieces.blocks(result, "embedded", EXTENT, FACE, self._embeddings.sample_type):
            self._embeddings.add(part, result.item.source, tracks if len(tracks) else None, [faces], samples)
            count += len(faces)
        tick()
        return count
