"""Which faces of a track are worth embedding, and one vector from theirs."""

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.embedder import Embedder, unit
from faceparse.vision.faces import FACE, OUTFIT_SIZE, Faces, Floats, quality
from faceparse.vision.frames import Parsed
from faceparse.vision.outfit import outfits
from faceparse.vision.records import Records, concatenate

_BETTER = 1.15  # a face this much better than any before is taken at once
_SPACING_S = 0.1  # times the faces taken so far: about 14 in a track's first 2 s, and 27 in its first 30
_YOUNG, _LEAST_APART_S = 14, 0.11


class Chooser:
    """Sees a video's faces a short stretch at a time, so that it never needs a picture that has gone by."""

    def __init__(self) -> None:
        self._taken: dict[int, tuple[int, float, float]] = {}  # by track: how many, the latest time, the best quality

    def choose(self, faces: Faces) -> list[int]:
        """Every face of a still, and the best few of each track that is due."""
        chosen, qualities = np.flatnonzero(faces["track"] < 0).tolist(), quality(faces)
        tracks, times_s = faces["track"].tolist(), faces["time_s"].tolist()
        here: dict[int, list[float]] = {}
        for n in np.argsort(-qualities, kind="stable").tolist():
            track, time_s, own = tracks[n], times_s[n], here.setdefault(tracks[n], [])
            count, latest_s, best = self._taken.get(track, (0, -np.inf, 0.0))
            if own:  # a young track may be over before the next stretch
                due = count < _YOUNG and min(abs(time_s - other_s) for other_s in own) >= _LEAST_APART_S
            else:
                due = qualities[n] > _BETTER * best or time_s - latest_s >= _SPACING_S * count
            if due and track >= 0:
                self._taken[track] = count + 1, max(time_s, latest_s), max(best, float(qualities[n]))
                chosen.append(n)
            own += [time_s] if due or not own else []
        return sorted(chosen)


def sample_type(embedder: Embedder) -> np.dtype:
    return np.dtype([("vector", "f4", (embedder.size,)), ("outfit", "f4", (OUTFIT_SIZE,))])


def samples_of(embedder: Embedder, picture: Picture, faces: Faces, vectors: Floats | None = None) -> Records:
    """A face in a still has no outfit, since outfits are compared only within a video."""
    samples, tracked = np.zeros(len(faces), sample_type(embedder)), faces["track"] >= 0
    samples["vector"] = embedder(picture, faces) if vectors is None else vectors
    samples["outfit"][tracked] = outfits(picture, faces.compress(tracked))
    return samples


class Sampler:
    """Embeds in the detect stage's own pass, and marks each face with its place among `samples`."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._chooser = embedder, Chooser()
        self._samples: list[Records] = []

    def see(self, frames: list[Parsed], pictures: list[Picture]) -> None:
        places = [(at, n) for at, parsed in enumerate(frames) for n in range(len(parsed.faces))]
        faces = concatenate((parsed.faces for parsed in frames), FACE)
        faces["time_s"] = [frames[at].time_s for at, _ in places]
        for at, n in (places[chosen] for chosen in self._chooser.choose(faces)):
            (face := frames[at].faces[n : n + 1])["sample"] = len(self._samples)
            known = (frames[at].vectors or {}).get(face["landmarks"].tobytes()) if self._embedder.is_shipped else None
            self._samples.append(samples_of(self._embedder, pictures[at], face, known))

    def samples(self) -> Records:
        return concatenate(self._samples, sample_type(self._embedder))


def pooled(samples: Records, owners: np.ndarray, count: int) -> tuple[Floats, Floats, Floats]:
    """For each of `count` owners: a unit vector and an outfit, in which its surest faces weigh most, and how sure the
    surest is."""
    lengths = np.linalg.norm(samples["vector"], axis=1)
    sums, certainty = np.zeros(count, samples.dtype), np.zeros(count, np.float32)
    np.add.at(sums["vector"], owners, samples["vector"] * lengths[:, None])
    np.add.at(sums["outfit"], owners, samples["outfit"] * lengths[:, None] ** 2)
    np.maximum.at(certainty, owners, lengths)
    return unit(sums["vector"]), unit(sums["outfit"]), certainty.clip(0, 1)
