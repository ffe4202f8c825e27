"""Faces through a run of frames: Face-Track on every frame, the proposer on a few, and a look back from each find."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.detector import Detector, apart_from
from faceparse.vision.embedder import Embedder
from faceparse.vision.faces import FACE, NO_FACES, Faces, quality
from faceparse.vision.frames import Parsed
from faceparse.vision.identity import DRIFT, Look, claim_to_resume, distance
from faceparse.vision.records import concatenate
from faceparse.vision.settings import ParseSettings
from faceparse.vision.stopwatch import PROPOSE, SUPPRESS, Stopwatch
from faceparse.vision.thumbnails import ChangeWatcher

_LONE_FRAME_S = 0.2  # a picture shown this long needs no other to confirm its faces
_WEAK_FRAMES = 12  # how long a track lives on fits that are not accepted
_RETRY_FRAMES = 4  # after a track is lost, the proposer looks again this soon
_GLANCE = 2  # times the least height
_FLASH_S = 0.6  # how long a track outlasts an abrupt change, which may prove not to be a cut
_MOST_HELD_PIXELS = 140e6  # in the frames that wait for the next pass


@dataclass(slots=True, eq=False)
class _Frame:
    picture: Picture | None  # kept until the next pass has looked back
    parsed: Parsed
    faces: Faces = field(default_factory=lambda: NO_FACES)


@dataclass(slots=True)
class _Track:
    box: np.ndarray
    time_s: float
    first_frame: int
    look: Look | None
    until_s: float = 0.0  # it may be resumed up to this time
    accepted_frame: int = -1  # of the latest accepted fit
    hits: int = 0
    weak: int = 0  # frames since then


Run = list[tuple[_Frame, Faces]]  # one face through consecutive frames, each as an array of one


class Tracker:
    """Track numbers are provisional: `cutter.cut` ends tracks at shot changes, and numbers them for good."""

    def __init__(self, detector: Detector, embedder: Embedder | None, settings: ParseSettings) -> None:
        self._detector, self._embedder, self._settings = detector, embedder, settings
        self._changes = ChangeWatcher()
        self._held: list[_Frame] = []  # not yet given out
        self._unseen: list[_Frame] = []  # those since the last pass
        self._live = NO_FACES
        self._tracks: dict[int, _Track] = {}  # live, or lost a moment ago
        self._unconfirmed: set[int] = set()
        self._started = self._steady_frames = 0  # the latter since the last abrupt change
        self._time_s = self._pass_s = -np.inf
        self._due = 0  # frames until the next pass
        self._may_glance = False  # in place of the next pass

    def push(self, picture: Picture, time_s: float, number: int = 0, decode_ms: float = 0) -> list[Parsed]:
        """Take the next frame, and give back the earlier ones that can no longer change."""
        watch, tracking, passes = Stopwatch(), self._settings.tracking, self._settings.proposer
        thumbnail, abrupt = self._changes.see(picture)
        frame = _Frame(picture, Parsed(NO_FACES, watch, number, time_s, decode_ms, abrupt, thumbnail, {}))
        watch.lap(PROPOSE)
        done = self.finish() if abrupt else []
        watch.restart()
        lone = self._steady_frames > 0 and time_s - self._time_s >= _LONE_FRAME_S
        if lone:
            self._unconfirmed.clear()
        self._time_s, self._steady_frames, self._due = time_s, self._steady_frames + 1, self._due - 1
        self._held.append(frame)
        self._unseen.append(frame)
        if len(self._live) and tracking.enabled:
            self._carry_on(frame, picture)
        full = len(self._unseen) * picture.planes[0].size > _MOST_HELD_PIXELS
        if self._due <= 0 or not tracking.enabled or time_s - self._pass_s >= passes.every_seconds or full:
            if full or not self._glance_suffices(frame, picture):
                self._pass()
            self._due, self._pass_s = passes.every_frames, time_s
        if lone or not (tracking.enabled and tracking.look_back):
            self._unconfirmed.clear()
        if not tracking.look_back:
            self._unseen.clear()
        return done + self._release() if not self._unseen else done

    def awaits(self, frame: int) -> bool:
        """Whether a track that began before that frame may yet be seen in it or later, and has not been."""
        return any(
            track.first_frame < frame
            and self._time_s < track.until_s
            and (track.accepted_frame < frame or n in self._unconfirmed)
            for n, track in self._tracks.items()
        )

    def finish(self) -> list[Parsed]:
        """Stop following, and give back the frames still held."""
        if self._unseen:
            self._pass()
        for number in list(self._unconfirmed):
            if self._tracks[number].hits < min(self._steady_frames, self._settings.tracking.confirming_frames):
                self._erase(number)
        self._unconfirmed.clear()
        for track in self._tracks.values():
            track.until_s = min(
                track.until_s, self._time_s + _FLASH_S * bool(self._embedder and self._settings.tracking.look_back)
            )
        self._live, self._due, self._steady_frames = NO_FACES, 0, 0
        return self._release()

    def _carry_on(self, frame: _Frame, picture: Picture) -> None:
        before = self._live
        faces = self._detector.follow(picture, before, frame.parsed.watch)
        fading = self._note(faces, frame)
        frame.faces = self._live = faces[~np.isin(faces["track"], fading)] if fading else faces
        if len(self._live) < len(before):
            self._due, self._may_glance = min(self._due, _RETRY_FRAMES), False
            for track in self._unconfirmed.difference(self._live["track"].tolist()):
                self._erase(track)
        frame.parsed.watch.lap(SUPPRESS)

    def _note(self, faces: Faces, frame: _Frame) -> list[int]:
        """Bring the faces' tracks up to date, and name those that have been weak for too long."""
        fading, time_s = [], frame.parsed.time_s
        for number, accepted, box in zip(
            faces["track"].tolist(), faces["accepted"].tolist(), faces["box"], strict=True
        ):
            track = self._tracks[number]
            track.box, track.time_s, track.until_s = box, time_s, time_s + self._settings.tracking.gap_seconds + 1e-6
            track.hits, track.weak = track.hits + accepted, 0 if accepted else track.weak + 1
            if accepted:
                track.accepted_frame = frame.parsed.frame
            if track.hits >= self._settings.tracking.confirming_frames:
                self._unconfirmed.discard(number)
            if track.weak > _WEAK_FRAMES:
                fading.append(number)
        return fading

    def _glance_suffices(self, frame: _Frame, picture: Picture) -> bool:
        """A look for larger faces costs a quarter of a pass. If it finds none, the next pass looks back further."""
        may, self._may_glance = self._may_glance and len(self._unseen) > _RETRY_FRAMES, False
        small = _GLANCE * self._settings.faces.min_height(picture.width, picture.height)
        if not may or any(track.box[3] < small for track in self._tracks.values()):
            return False
        frame.parsed.watch.restart()
        return not len(self._detector.find(picture, frame.parsed.watch, frame.faces, _GLANCE))

    def _pass(self) -> None:
        """Check that each track is still its face, run the proposer on the latest frame, and place each new face."""
        *earlier, frame = self._unseen
        assert frame.picture is not None
        watch = frame.parsed.watch
        watch.restart()
        found = self._detector.find(frame.picture, watch, frame.faces)
        found["track"] = range(len(found))
        runs = _runs([*self._look_back(earlier, found), (frame, found)])
        watch.restart()
        self._place([*runs.values(), *self._split_off()])
        self._live = frame.faces
        for seen in self._unseen:
            seen.picture = None
        self._unseen.clear()
        self._may_glance = self._settings.proposer.glances
        watch.lap(SUPPRESS)

    def _look_back(self, earlier: list[_Frame], faces: Faces) -> list[tuple[_Frame, Faces]]:
        sightings = []
        for frame in reversed(earlier):
            if not len(faces):
                break
            assert frame.picture is not None
            frame.parsed.watch.restart()
            faces = self._detector.follow(frame.picture, faces, frame.parsed.watch)
            faces = faces.compress(apart_from(faces, frame.faces, self._settings.faces.max_overlap))
            frame.parsed.watch.lap(SUPPRESS)
            sightings.append((frame, faces))
        return sightings[::-1]

    def _look_of(self, run: Run) -> Look | None:
        """From the run's best face."""
        if self._embedder is None:
            return None
        frame, face = run[int(quality(concatenate((face for _, face in run), FACE)).argmax())]
        assert frame.picture is not None and frame.parsed.vectors is not None
        vector = frame.parsed.vectors[face["landmarks"].tobytes()] = self._embedder(frame.picture, face)[0]
        return Look(face["signature"][0].copy(), vector)

    def _split_off(self) -> list[Run]:
        """Take from each track the faces, since the last pass, that are another person's."""
        strangers = []
        for number, run in _runs([(frame, frame.faces) for frame in self._unseen]).items() if self._embedder else ():
            track = self._tracks[number]
            assert track.look
            if distance(track.look.signature, run[-1][1]["signature"][0]) < DRIFT:
                continue
            signatures = [track.look.signature, *(face["signature"][0] for _, face in run)]
            steps = np.array(list(map(distance, signatures, signatures[1:])))
            steps[0] /= 2  # that one may span many frames
            at = int(steps.argmax())
            look = self._look_of(run[max(at, len(run) - 4) :])
            assert look
            if not track.look.is_another(look):
                track.look.add(look)
                continue
            for frame, _ in run[at:]:
                frame.faces = frame.faces[frame.faces["track"] != number]
            track.box, track.time_s = run[max(at - 1, 0)][1]["box"][0], run[at][0].parsed.time_s - 1e-6
            if number in self._unconfirmed:
                self._erase(number)
            strangers.append(run[at:])
        return strangers

    def _place(self, runs: list[Run]) -> None:
        """Give each run the number of the lost track that it resumes, or else a new one."""
        now_s, live = self._unseen[0].parsed.time_s, set(self._unseen[-1].faces["track"].tolist())
        self._tracks = {
            n: track
            for n, track in self._tracks.items()
            if n in live or n in self._unconfirmed or track.until_s >= now_s
        }
        looks, bids = list(map(self._look_of, runs)), []
        for at, (run, look) in enumerate(zip(runs, looks, strict=True)):
            time_s, box = run[0][0].parsed.time_s, run[0][1]["box"][0]
            for number, track in self._tracks.items():
                if number not in live and track.time_s < time_s <= track.until_s:
                    both = (track.look, look) if track.look and look else None
                    bids.append((claim_to_resume(track.box, box, time_s - track.time_s, both), at, number))
        resumed: dict[int, int] = {}
        for claim, at, number in sorted(bids, reverse=True):
            if claim > 0 and at not in resumed and number not in resumed.values():
                resumed[at] = number
        for at, (run, look) in enumerate(zip(runs, looks, strict=True)):
            if (number := resumed.get(at, self._started)) == self._started:
                self._tracks[number] = _Track(run[0][1]["box"][0], 0.0, run[0][0].parsed.frame, look)
                self._unconfirmed.add(number)
                self._started += 1
            elif look and (own := self._tracks[number].look):
                own.add(look)
            for frame, face in run:
                face["track"] = number
                self._note(face, frame)
                frame.faces = concatenate((frame.faces, face), FACE)
        for number in self._unconfirmed.difference(self._unseen[-1].faces["track"].tolist()):
            self._erase(number)

    def _erase(self, track: int) -> None:
        self._unconfirmed.discard(track)
        del self._tracks[track]
        for frame in self._held:
            frame.faces = frame.faces.compress(frame.faces["track"] != track)

    def _release(self) -> list[Parsed]:
        """The held frames before the first that shows an unconfirmed track."""
        count = len(self._held)
        if self._unconfirmed:
            waiting = (not self._unconfirmed.isdisjoint(frame.faces["track"].tolist()) for frame in self._held)
            count = next((k for k, waits in enumerate(waiting) if waits), count)
        done, self._held = self._held[:count], self._held[count:]
        return [frame.parsed._replace(faces=frame.faces) for frame in done]


def _runs(sightings: list[tuple[_Frame, Faces]]) -> dict[int, Run]:
    runs = defaultdict(list)
    for frame, faces in sightings:
        for n, track in enumerate(faces["track"].tolist()):
            runs[track].append((frame, faces[n : n + 1]))
    return runs
