"""The blur stage: each photo and video again, with its faces hidden."""

import hashlib
import json
import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from faceparse.media.encoders import encode_still
from faceparse.media.errors import MediaError
from faceparse.media.probe import is_animation, kind_of
from faceparse.media.rewrite.photos import open_photo
from faceparse.media.rewrite.videos import Plane, Rewrite
from faceparse.media.video.reader import Frame, VideoReader
from faceparse.picture import Bytes, Picture
from faceparse.settings import Settings
from faceparse.stages.footage import Footage
from faceparse.stages.outputs import Writer
from faceparse.stages.stage import Task
from faceparse.storage.locations import stat
from faceparse.tables.layout import Layout
from faceparse.tables.result import Result
from faceparse.vision.concealment import SIGHTING, Style, conceal, regions, schedule, suspects
from faceparse.vision.embedder import LEAST_CERTAINTY, Embedder, unit
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser
from faceparse.vision.records import Records
from faceparse.vision.sampler import Sampler, pooled

_SURELY, _NOT_ANOTHER = 0.5, 0.25  # cosines: to be spared, a track must be surely them, and no face of it anyone else
_TILE_PX, _TILES_ACROSS, _LEAST_TILES, _MOST_TILES, _TILE_S = 320, 4, 12, 120, 2.0


class Blur(Writer):
    def __init__(
        self,
        layout: Layout,
        recipe_id: str,
        settings: Settings,
        models: Models,
        style: Style,
        kept: Floats,
        only: str | None,
    ) -> None:
        """`kept` holds the unit vectors of the people to spare."""
        super().__init__(layout, recipe_id)
        models.verify()
        self._parser, self._style, self._kept, self._only = Parser(settings, models), style, kept, only
        self._embedder = Embedder(models, settings.people) if len(kept) else None

    def do(self, task: Task) -> Result | list[bytes]:
        result, name = task.result, json.loads(task.result.item.task)["name"]
        result.kind = kind_of(task.file, result.item.source)
        result.unwanted = self._only is not None and result.kind not in (self._only, "other")
        if result.unwanted or result.kind == "other":
            return result
        tiles: list[Bytes] = []
        details = (self._photo if result.kind == "image" or is_animation(task.file) else self._video)(task, name, tiles)
        if stat(result.item.source).version != result.item.version:
            return result.failed("the file changed while it was read", retry=True)
        result.facts = {"faces": details["faces"], "note": details["note"]}
        if tiles:
            tiles += [tiles[0] * 0] * (-len(tiles) % min(_TILES_ACROSS, len(tiles)))
            sheet = np.vstack([np.hstack(tiles[at : at + _TILES_ACROSS]) for at in range(0, len(tiles), _TILES_ACROSS)])
            path = f"{self._layout.home}sheets/{hashlib.sha256(result.item.source.encode()).hexdigest()[:24]}.jpg"
            with self.output(result, path, {"sheet": True}) as output:
                output.write(encode_still(sheet, ".jpg", 80))
        return result

    def _photo(self, task: Task, name: str, tiles: list[Bytes]) -> dict[str, Any]:
        photo, result = open_photo(task.file), task.result
        details: dict[str, Any] = {"faces": 0, "spared": 0, "note": photo.note}
        for layer in photo.layers:
            faces = self._parser.still(picture := layer.picture()).faces
            spared = self._spared_in_photo(picture, faces)
            side = min(picture.width, picture.height)
            hidden = np.r_[regions(faces[~spared], side), suspects(self._parser.proposals(picture), faces, side)]
            conceal([(layer.colours, layer.black[: layer.colours.shape[2]])], picture, hidden, self._style)
            details["faces"], details["spared"] = (
                details["faces"] + int((~spared).sum()),
                details["spared"] + int(spared.any()),
            )
            if not photo.in_browsers and len(tiles) < _MOST_TILES:
                tiles.append(_tile(layer.picture(), 2 * _TILE_PX, tiles))
            result.count += 1
            task.advance(result.count, result.count / len(photo.layers))
        with self.output(result, name + photo.suffix, details) as output:
            photo.save(output)
        return details

    def _spared_in_photo(self, picture: Picture, faces: Faces) -> np.ndarray:
        """Each kept person is at most one face, which is the likest."""
        spared = np.zeros(len(faces), bool)
        if self._embedder and len(faces):
            vectors = self._embedder(picture, faces)
            likeness = unit(vectors) @ self._kept.T * (np.linalg.norm(vectors, axis=1) >= LEAST_CERTAINTY)[:, None]
            spared[likeness.argmax(0)[likeness.max(0) >= _SURELY]] = True
        return spared

    def _sightings(self, task: Task) -> tuple[np.ndarray, np.ndarray, int]:
        """The faces to hide, each frame's time, and the number of tracks that are spared."""
        reader, sampler = VideoReader(task.file), self._embedder and Sampler(self._embedder)
        times_s, sightings, sampled = [], [], []
        for frames, faces, _ in Footage(
            reader, self._parser.tracker(), lambda: task.advance(0, 0), sampler.see if sampler else None
        ):
            sightings.append(seen := np.zeros(len(faces), SIGHTING))
            seen["frame"], seen["track"] = faces["frame"], faces["track"]
            seen["region"] = regions(faces, min(reader.width, reader.height))
            times_s.append(frames["time_s"].copy())
            sampled.append(faces[["track", "sample"]][faces["sample"] >= 0].tolist())
        if reader.damage:
            raise MediaError(reader.damage)
        every, spared = np.concatenate(sightings), np.zeros(0, int)
        if sampler and len(every):
            tracks, places = np.array([pair for chunk in sampled for pair in chunk]).T
            spared = self._spared_tracks(tracks, sampler.samples()[places])
        return every[~np.isin(every["track"], spared)], np.concatenate(times_s), len(spared)

    def _spared_tracks(self, tracks: np.ndarray, samples: Records) -> np.ndarray:
        numbers, owners = np.unique(tracks, return_inverse=True)
        vectors, (means, _, certainty) = samples["vector"], pooled(samples, owners, len(numbers))
        lengths, person = np.linalg.norm(vectors, axis=1), (means @ self._kept.T).argmax(1)
        another = (lengths >= LEAST_CERTAINTY) & (
            (vectors * self._kept[person[owners]]).sum(1) < _NOT_ANOTHER * lengths
        )
        surely = (certainty >= LEAST_CERTAINTY) & ((means @ self._kept.T).max(1) >= _SURELY)
        return numbers[surely & ~np.isin(numbers, tracks[another])]

    def _video(self, task: Task, name: str, tiles: list[Bytes]) -> dict[str, Any]:
        rewrite, result = Rewrite(task.file, name), task.result
        sightings, times_s, spared = self._sightings(task)
        frames, hidden = schedule(sightings, times_s)
        count = min(max(math.ceil((times_s[-1] - times_s[0]) / _TILE_S), _LEAST_TILES), _MOST_TILES)
        shown = set(((np.arange(count) + 0.5) * len(times_s) / count).astype(int).tolist())

        def alter(frame: Frame, planes: Callable[[], list[Plane]]) -> None:
            here = hidden[slice(*np.searchsorted(frames, [frame.index, frame.index + 1]))]
            if frame.index in shown:
                tiles.append(tile := _tile(frame.picture, _TILE_PX, tiles))
                conceal(
                    [(tile, 0)],
                    Picture.from_rgb(tile).shown(frame.picture.width, frame.picture.height, 1),
                    here,
                    self._style,
                )
            if len(here):
                conceal(planes(), frame.picture, here, self._style)
            task.advance(frame.index + 1, 0.5 + 0.5 * frame.index / len(times_s))

        details = {"faces": len(sightings), "spared": spared, "note": rewrite.format.note}
        with self.output(result, name + rewrite.format.suffix, details) as output:
            if (written := rewrite.write(output, alter)) != len(times_s):
                raise MediaError("it gave other frames on a second reading")
        result.count = written
        return details


def _tile(picture: Picture, longest: int, earlier: list[Bytes]) -> Bytes:
    scale = longest / max(picture.width, picture.height)
    size = (
        earlier[0].shape[1::-1]
        if earlier
        else (max(round(picture.width * scale), 1), max(round(picture.height * scale), 1))
    )
    return np.asarray(cv2.resize(picture.rgb(), size, interpolation=cv2.INTER_AREA))
