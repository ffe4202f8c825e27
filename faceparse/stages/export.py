"""The export stages: aligned crops of faces, and steady clips of tracks."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from faceparse.media.encoders import VideoEncoder, encode_still
from faceparse.media.sound import Sound
from faceparse.media.video.player import SAME_TIME_S, Player
from faceparse.stages.filters import Filters
from faceparse.stages.indexed import IndexedFile, IndexedFiles
from faceparse.stages.outputs import SmallFile, Writer
from faceparse.stages.pixels import pictures, play, square_about
from faceparse.stages.stage import Task
from faceparse.storage.locations import plain_name
from faceparse.tables.layout import Layout
from faceparse.tables.part import Part
from faceparse.tables.result import Result
from faceparse.vision.alignment import aligned
from faceparse.vision.faces import ANGLES, BOX, Faces, quality

_STEADYING_S = 0.5
_GRID_S = 0.02
_MOST_OPEN_CLIPS = 24


def _stem(source: str) -> str:
    """Safe on any disk, and different for each source."""
    name = re.sub(r"[^\w-]+", "_", plain_name(source).rpartition("/")[2].rpartition(".")[0])[:50].strip("_-")
    return f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:10]}"


def _by_track(faces: Faces) -> list[np.ndarray]:
    order = np.argsort(faces["track"], kind="stable")
    return np.split(order, np.flatnonzero(np.diff(faces["track"][order])) + 1) if len(faces) else []


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


class _Export(Writer):
    def __init__(
        self, layout: Layout, recipe_id: str, parts: dict[str, Part], filters: Filters, size: int, margin: float
    ) -> None:
        super().__init__(layout, recipe_id)
        self._files, self._filters, self._size, self._margin = IndexedFiles(parts), filters, size, margin

    def _chosen(self, file: IndexedFile, faces: Faces) -> np.ndarray:
        """Which faces belong to a track that passes, and to one of the people asked for."""
        chosen = np.full(len(faces), not self._filters.of_tracks_only)
        if file.row["kind"] == "video":
            tracks = file.records("tracks")
            chosen = np.isin(faces["track"], tracks["track_id"][self._filters.tracks(tracks)])
        if self._filters.person:
            chosen &= np.array(
                [self._person(file, face) is not None for face in faces[["track", "frame", "face"]]], bool
            )
        return chosen

    @staticmethod
    def _person(file: IndexedFile, face: np.void) -> int | None:
        return file.task["persons"].get(str(face["track"]) if face["track"] >= 0 else f"{face['frame']}/{face['face']}")


class Crops(_Export):
    def __init__(self, layout: Layout, every: int | None, suffix: str, **options: Any) -> None:
        super().__init__(layout, **options)
        self._every, self._suffix = every, suffix

    def do(self, task: Task) -> Result | list[bytes]:
        result, file = task.result, self._files[task.result.item]
        faces = file.records("faces")
        faces = faces[self._chosen(file, faces) & self._filters.faces(faces)]
        if file.row["kind"] == "video" and len(faces):
            picks = [
                own[:: self._every] if self._every else own[[quality(faces[own]).argmax()]] for own in _by_track(faces)
            ]
            faces = faces[np.sort(np.concatenate(picks))]
        self.save_all(result, self._crops(task, file, faces))
        result.kind, result.count, result.facts = file.row["kind"], max(len(faces), 1), {"faces": len(faces)}
        return result

    def _crops(self, task: Task, file: IndexedFile, faces: Faces) -> Iterator[SmallFile]:
        scale = min(self._size / faces["box"][:, 3].min(initial=np.inf), 1) or 1
        moments = faces[["frame", "time_s"]].tolist()
        for n, picture in enumerate(pictures(task.file, file.row, moments, lambda *_: scale) if moments else ()):
            face, track = faces[n], int(faces["track"][n])
            details = {
                **{name: face[name].item() for name in ("frame", "time_s", "face", "score", "occluded")},
                **dict(zip((*BOX, *ANGLES), map(_number, (*face["box"], *face["angles"])), strict=True)),
                "track_id": track if track >= 0 else None,
                "person_id": self._person(file, face),
                "sharpness": _number(face["sharpness"]),
            }
            name = f"track{track}-frame{face['frame']}" if track >= 0 else f"frame{face['frame']}-face{face['face']}"
            content = encode_still(aligned(picture, face, self._size, self._margin), self._suffix, 95)
            yield f"{_stem(task.result.item.source)}-{name}{self._suffix}", details, content
            task.advance(n + 1, (n + 1) / len(faces))


@dataclass(eq=False)
class _Clip:
    details: dict[str, Any]
    times_s: np.ndarray
    squares: np.ndarray  # (3, times): the centre's x and y, and the side
    stack: ExitStack = field(default_factory=ExitStack)
    encoder: VideoEncoder | None = None

    @classmethod
    def of(cls, faces: Faces, end_s: float, details: dict[str, Any]) -> "_Clip":
        """The square follows the face slowly, but never lets it stray far from the middle."""
        times_s, (x, y, width, height) = np.arange(faces["time_s"][0], end_s + _GRID_S, _GRID_S), faces["box"].T
        exact = np.array(
            [
                np.interp(times_s, faces["time_s"], each)
                for each in (x + width / 2, y + height / 2, np.maximum(width, height))
            ]
        )
        steady = gaussian_filter1d(exact, _STEADYING_S / _GRID_S, mode="nearest")
        steady[2] = gaussian_filter1d(exact[2], 3 * _STEADYING_S / _GRID_S, mode="nearest")
        leash = 0.15 * steady[2]
        steady += gaussian_filter1d(steady.clip(exact - leash, exact + leash) - steady, 0.1 / _GRID_S, mode="nearest")
        bounds = {
            "first_frame": int(faces["frame"][0]),
            "last_frame": int(faces["frame"][-1]),
            "start_s": float(faces["time_s"][0]),
            "end_s": end_s,
        }
        return cls(details | bounds, times_s, steady)

    def box_at(self, time_s: float) -> list[float]:
        x, y, side = (float(np.interp(time_s, self.times_s, each)) for each in self.squares)
        return [x - side / 2, y - side / 2, side, side]


class Clips(_Export):
    def _clips(self, file: IndexedFile) -> Iterator[_Clip]:
        faces, frames, tracks = (file.records(table) for table in ("faces", "frames", "tracks"))
        end_s = np.append(frames["time_s"][1:], file.row["duration_s"])[
            np.searchsorted(frames["frame"], faces["frame"])
        ]
        chosen, passing, crowded = (
            self._chosen(file, faces),
            self._filters.faces(faces),
            frames["frame"][frames["faces"] > 1],
        )
        motions = dict(tracks[["track_id", "mouth_motion"]].tolist())
        for own in _by_track(faces):
            for stretch in (
                self._filters.stretches(faces[own], passing[own], end_s[own], crowded) if chosen[own[0]] else ()
            ):
                seen, track = faces[own[stretch]], int(faces["track"][own[0]])
                details = {
                    "track_id": track,
                    "person_id": self._person(file, seen[0]),
                    "mouth_motion": _number(motions[track]),
                }
                details |= {
                    "height": float(np.median(seen["box"][:, 3])),
                    "sharpness": _number(np.median(seen["sharpness"])),
                }
                yield _Clip.of(seen, float(end_s[own[stretch][-1]]), details)

    def do(self, task: Task) -> Result | list[bytes]:
        result, file = task.result, self._files[task.result.item]
        waiting = sorted(self._clips(file), key=lambda clip: clip.details["start_s"])
        result.kind, result.facts = "video", {"faces": len(waiting)}
        origin_s = Player(task.file, file.row["duration_s"]).origin_s if waiting else 0
        while waiting:  # clips that overlap in time share one decoding
            run, rest, until_s = [waiting[0]], [], waiting[0].details["end_s"]
            for clip in waiting[1:]:
                crowd = sum(other.details["end_s"] > clip.details["start_s"] for other in run)
                if clip.details["start_s"] < until_s + 2 and crowd < _MOST_OPEN_CLIPS:
                    run, until_s = [*run, clip], max(until_s, clip.details["end_s"])
                else:
                    rest.append(clip)
            self._cut(task, file, run, origin_s)
            waiting = rest
        result.count = max(result.count, 1)
        return result

    def _cut(self, task: Task, file: IndexedFile, run: list[_Clip], origin_s: float) -> None:
        result, rate = (
            task.result,
            min(max(file.row["frame_rate"] or file.row["frames"] / file.row["duration_s"], 1), 240),
        )
        with ExitStack() as unfinished:
            for picture, time_s in play(task.file, file.row, run[0].details["start_s"]):
                for clip in list(run):
                    start_s, details = clip.details["start_s"], clip.details
                    if time_s < start_s - SAME_TIME_S:
                        break
                    if time_s >= details["end_s"] - SAME_TIME_S:
                        clip.stack.close()
                        run.remove(clip)
                        continue
                    if clip.encoder is None:
                        name = (
                            f"{_stem(result.item.source)}-track{details['track_id']}-frame{details['first_frame']}.mp4"
                        )
                        output = unfinished.enter_context(clip.stack).enter_context(self.output(result, name, details))
                        sound = clip.stack.enter_context(closing(Sound(task.file, origin_s + start_s)))
                        clip.encoder = clip.stack.enter_context(VideoEncoder(output, ".mp4", rate, sound=sound))
                        details["has_sound"] = sound.stream is not None
                    clip.encoder.add(
                        square_about(picture, clip.box_at(time_s), self._size, self._margin), time_s - start_s
                    )
                    details["frames"] = clip.encoder.count
                result.count += 1
                task.advance(result.count, time_s / file.row["duration_s"])
                if not run:
                    return
