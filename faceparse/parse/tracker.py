"""Faces through a run of frames: Face-Track on every frame, the proposer on a few, and a look back from each find."""

from dataclasses import dataclass, field

import numpy as np

from faceparse.boxes import overlapping, pair_after_gap
from faceparse.faces import Faces, concatenate
from faceparse.parse.finder import NO_FACES, Finder, Parsed
from faceparse.parse.shots import CutDetector
from faceparse.picture import Picture
from faceparse.stopwatch import PROPOSE, SUPPRESS, Stopwatch

CONFIRMING_FRAMES = 3  # accepted fits that make a track
_LONE_FRAME_S = 0.2  # a picture shown this long needs no other to confirm its faces
_WEAK_FRAMES = 12  # how long a track lives on fits that are not accepted
_RETRY_FRAMES = 4  # after a track is lost, the proposer looks again this soon


@dataclass(slots=True)
class _Frame:
    picture: Picture | None  # kept until the next pass has looked back
    time_s: float
    cut: bool
    watch: Stopwatch
    faces: Faces = field(default_factory=lambda: NO_FACES)


@dataclass(slots=True)
class _Track:
    box: np.ndarray
    time_s: float
    hits: int = 0
    weak: int = 0  # frames since the last accepted fit


class Tracker:
    def __init__(self, finder: Finder) -> None:
        self._finder, self._settings = finder, finder.settings
        self._cuts = CutDetector()
        self._held: list[_Frame] = []  # of the present shot, not yet given out
        self._unseen: list[_Frame] = []  # those since the last pass
        self._live = NO_FACES
        self._tracks: dict[int, _Track] = {}  # live, or lost a moment ago
        self._unconfirmed: set[int] = set()
        self._started = self._shot_frames = 0
        self._time_s = self._pass_s = -np.inf
        self._due = 0  # frames until the next pass

    def push(self, picture: Picture, time_s: float) -> list[Parsed]:
        """Take the next frame, and give back the earlier ones that can no longer change."""
        watch = Stopwatch()
        frame = _Frame(picture, time_s, self._cuts.is_cut(picture), watch)
        watch.lap(PROPOSE)
        done = self.finish() if frame.cut else []
        watch.restart()
        lone = self._shot_frames > 0 and time_s - self._time_s >= _LONE_FRAME_S
        if lone:
            self._unconfirmed.clear()
        self._time_s = time_s
        self._shot_frames += 1
        self._held.append(frame)
        self._unseen.append(frame)
        self._due -= 1
        tracking = self._settings.tracking
        if len(self._live) and tracking.enabled:
            self._carry_on(frame, picture)
        if self._due <= 0 or not tracking.enabled or time_s - self._pass_s >= self._settings.proposer.every_seconds:
            self._pass()
        if lone or not (tracking.enabled and tracking.look_back):
            self._unconfirmed.clear()
        if not tracking.look_back:
            self._unseen.clear()
        return done + self._release() if not self._unseen else done

    def cuts_to(self, picture: Picture) -> bool:
        """Whether a cut lies between the last frame and this one, which is not parsed."""
        return self._cuts.is_cut(picture)

    def finish(self) -> list[Parsed]:
        """End the shot, and give back the frames still held."""
        if self._unseen:
            self._pass()
        for track in list(self._unconfirmed):
            if self._tracks[track].hits < min(self._shot_frames, CONFIRMING_FRAMES):
                self._erase(track)
        self._unconfirmed.clear()
        self._tracks.clear()
        self._live, self._due, self._shot_frames = NO_FACES, 0, 0
        return self._release()

    def _carry_on(self, frame: _Frame, picture: Picture) -> None:
        before = self._live
        faces = self._finder.follow(picture, before, frame.watch)
        fading = self._note(faces, frame.time_s)
        frame.faces = self._live = faces[~np.isin(faces["track"], fading)] if fading else faces
        if len(self._live) < len(before):
            self._due = min(self._due, _RETRY_FRAMES)
            for track in self._unconfirmed.difference(self._live["track"].tolist()):
                self._erase(track)
        frame.watch.lap(SUPPRESS)

    def _note(self, faces: Faces, time_s: float) -> list[int]:
        """Bring the faces' tracks up to date, and name those that have been weak for too long."""
        fading = []
        for number, accepted, box in zip(
            faces["track"].tolist(), faces["accepted"].tolist(), faces["box"], strict=True
        ):
            track = self._tracks[number]
            track.box, track.time_s = box, time_s
            track.hits += accepted
            track.weak = 0 if accepted else track.weak + 1
            if track.hits >= CONFIRMING_FRAMES:
                self._unconfirmed.discard(number)
            if track.weak > _WEAK_FRAMES:
                fading.append(number)
        return fading

    def _pass(self) -> None:
        """Run the proposer on the latest frame, and start a track from each face that no track has."""
        *earlier, frame = self._unseen
        assert frame.picture is not None
        frame.watch.restart()
        found = self._finder.find(frame.picture, frame.watch, frame.faces)
        if len(found):
            found["track"] = range(len(found))
            sightings = [(frame, found), *self._look_back(earlier, found)]
            frame.watch.restart()
            self._start_tracks(sightings[::-1], len(found))
        self._live = frame.faces
        for seen in self._unseen:
            seen.picture = None
        self._unseen.clear()
        self._due, self._pass_s = self._settings.proposer.every_frames, frame.time_s
        frame.watch.lap(SUPPRESS)

    def _look_back(self, earlier: list[_Frame], faces: Faces) -> list[tuple[_Frame, Faces]]:
        sightings = []
        for frame in reversed(earlier):
            assert frame.picture is not None
            frame.watch.restart()
            faces = self._finder.follow(frame.picture, faces, frame.watch)
            faces = faces[~overlapping(faces["box"], frame.faces["box"], self._settings.faces.max_overlap).any(1)]
            frame.watch.lap(SUPPRESS)
            if not len(faces):
                break
            sightings.append((frame, faces))
        return sightings

    def _start_tracks(self, sightings: list[tuple[_Frame, Faces]], count: int) -> None:
        """Number the `count` new faces, seen in these frames: as a track lost nearby just before, or else afresh."""
        first_boxes, first_times = np.zeros((count, 4), np.float32), np.zeros(count)
        for frame, faces in reversed(sightings):
            first_boxes[faces["track"]], first_times[faces["track"]] = faces["box"], frame.time_s
        oldest = first_times.min() - self._settings.tracking.gap_seconds
        live = set(sightings[-1][0].faces["track"].tolist()) | self._unconfirmed
        self._tracks = {n: track for n, track in self._tracks.items() if n in live or track.time_s >= oldest}
        lost = [number for number in self._tracks if number not in live]
        lost_boxes = np.array([self._tracks[number].box for number in lost]).reshape(-1, 4)
        numbers = np.full(count, -1)
        for new, old in pair_after_gap(first_boxes, lost_boxes):
            if 0 < first_times[new] - self._tracks[lost[old]].time_s <= self._settings.tracking.gap_seconds:
                numbers[new] = lost[old]
        for new in np.flatnonzero(numbers < 0).tolist():
            numbers[new] = self._started
            self._tracks[self._started] = _Track(first_boxes[new], first_times[new])
            self._unconfirmed.add(self._started)
            self._started += 1
        for frame, faces in sightings:
            faces["track"] = numbers[faces["track"]]
            self._note(faces, frame.time_s)
            frame.faces = concatenate((frame.faces, faces))

    def _erase(self, track: int) -> None:
        self._unconfirmed.discard(track)
        del self._tracks[track]
        for frame in self._held:
            frame.faces = frame.faces[frame.faces["track"] != track]

    def _release(self) -> list[Parsed]:
        """The held frames before the first that shows an unconfirmed track."""
        count = len(self._held)
        if self._unconfirmed:
            waiting = (not self._unconfirmed.isdisjoint(frame.faces["track"].tolist()) for frame in self._held)
            count = next((k for k, waits in enumerate(waiting) if waits), count)
        done, self._held = self._held[:count], self._held[count:]
        return [Parsed(frame.faces, frame.cut, frame.watch) for frame in done]
