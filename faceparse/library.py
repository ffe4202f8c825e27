"""Parse a photo, a video or a camera's frames in this process, with no Ray and no index."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.faces import COMPONENTS, STAGES, Bytes, Floats
from faceparse.index.storage import Location, locate, open_source
from faceparse.index.store import cause
from faceparse.media.errors import MediaError, check_size
from faceparse.media.probe import probe
from faceparse.media.stills import read_still
from faceparse.media.video import VideoReader
from faceparse.parse.fingerprint import model_file
from faceparse.picture import Picture
from faceparse.run.compile_cache import guard
from faceparse.settings import Overrides, Settings, load_settings

if TYPE_CHECKING:
    from faceparse.parse.finder import Parsed
    from faceparse.parse.parser import Parser


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Face:
    """The fields mean what the columns of the `faces` table do."""

    x: float
    y: float
    width: float
    height: float
    score: float
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    landmarks: Floats  # (68, 2): x and y, in iBUG order
    visibility: dict[str, float]  # by component; below 0.5 is hidden
    occluded: bool
    stage: str
    track_id: int | None  # None in a still. A track is not an identity.

    @property
    def hidden(self) -> list[str]:
        return [name for name, visibility in self.visibility.items() if visibility < 0.5]

    def __repr__(self) -> str:
        shown = [f"{name}={getattr(self, name):z.0f}" for name in ("x", "y", "width", "height", "yaw_deg")]
        shown += [f"score={self.score:.2f}"]
        shown += [f"track_id={self.track_id}"] * (self.track_id is not None)
        shown += [f"hidden={self.hidden}"] * bool(self.hidden)
        return f"Face({', '.join(shown)})"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class FrameResult:
    frame: int
    time_s: float
    shot: int
    faces: list[Face]

    def __repr__(self) -> str:
        return f"FrameResult(frame={self.frame}, time_s={self.time_s:.3f}, shot={self.shot}, faces={self.faces})"


def parse_image(
    image: Location | Bytes, *, config: Location | None = None, overrides: Overrides = (), model: Location | None = None
) -> list[Face]:
    """The faces in a photo, given as a path, an s3:// URI, or a (height, width, 3) uint8 RGB array."""
    parser = _parser(load_settings(config, overrides, model))
    if isinstance(image, str) or hasattr(image, "__fspath__"):
        with _reading(image) as file:  # type: ignore[arg-type]
            if probe(file, str(image)).kind == "video":
                raise MediaError("this is a video or an animation: use parse_video")
            picture = read_still(file, parser.least_scale)
    else:
        picture = _picture(image)
    return _faces(parser.still(picture))


def parse_video(
    video: Location, *, config: Location | None = None, overrides: Overrides = (), model: Location | None = None
) -> Iterator[FrameResult]:
    """One result for each frame examined, in order. A damaged file gives what decodes, and then a warning."""
    settings = load_settings(config, overrides, model)
    tracker = _parser(settings).tracker()
    waiting: deque[tuple[int, float]] = deque()  # the tracker holds frames back, to look back through them
    shot = 0

    def results(finished: Iterable["Parsed"]) -> Iterator[FrameResult]:
        nonlocal shot
        for parsed in finished:
            shot += parsed.cut
            yield FrameResult(*waiting.popleft(), shot, _faces(parsed))

    with _reading(video) as file:
        if probe(file, str(video)).kind == "image":
            raise MediaError("this is a still: use parse_image")
        reader = VideoReader(file, None, settings.sample_seconds, settings.deblocking)
        for frame in reader:
            waiting.append((frame.index, frame.time_s - reader.start_s))
            yield from results(tracker.push(frame.picture, frame.time_s))
    yield from results(tracker.finish())
    if reader.damage:
        warnings.warn(f"{video}: {reader.damage}", stacklevel=2)


class LiveParser:
    """Follows faces through frames that arrive one at a time. It answers at once, so it cannot look back."""

    def __init__(
        self, *, config: Location | None = None, overrides: Overrides = (), model: Location | None = None
    ) -> None:
        settings = load_settings(config, overrides, model)
        tracking = settings.tracking.model_copy(update={"look_back": False})
        self._tracker = _new_parser(settings.model_copy(update={"tracking": tracking})).tracker()
        self._latest: FrameResult | None = None
        self._started_s = 0.0
        self._size: tuple[int, int] | None = None

    def push(self, rgb: Bytes, time_s: float | None = None) -> FrameResult:
        """`rgb` is (height, width, 3) uint8. Without `time_s`, the time is the seconds since the first frame came."""
        picture, latest = _picture(rgb), self._latest
        if latest is None:
            self._started_s, self._size = time.monotonic(), (picture.width, picture.height)
        if (picture.width, picture.height) != self._size:
            raise FaceparseError("the frame's size has changed: start a new LiveParser")
        time_s = time.monotonic() - self._started_s if time_s is None else float(time_s)
        if not np.isfinite(time_s) or (latest and time_s < latest.time_s):
            raise FaceparseError(f"time_s must be finite and must not run backwards, but is {time_s}")
        (parsed,) = self._tracker.push(picture, time_s)
        frame, shot = (latest.frame + 1, latest.shot + parsed.cut) if latest else (0, 0)
        self._latest = FrameResult(frame, time_s, shot, _faces(parsed))
        return self._latest

    def __repr__(self) -> str:
        return f"LiveParser(frames={self._latest.frame + 1 if self._latest else 0})"


def _parser(settings: Settings) -> "Parser":
    return _kept_parser(settings, threading.get_ident())


@lru_cache(maxsize=32)
def _kept_parser(settings: Settings, _thread: int) -> "Parser":
    """A parser works in buffers of its own, so threads do not share one."""
    return _new_parser(settings)


def _new_parser(settings: Settings) -> "Parser":
    content = model_file(settings)
    guard()
    from faceparse.parse.parser import Parser

    return Parser(settings, content)


@contextmanager
def _reading(location: Location) -> Iterator[BinaryIO]:
    source = locate(location)
    try:
        with open_source(source) as file:
            yield file
    except (OSError, MediaError) as error:
        raise FaceparseError(f"{source}: {cause(error)}") from error


def _picture(image: object) -> Picture:
    rgb = np.asarray(image)
    if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
        raise FaceparseError(f"expected a (height, width, 3) uint8 RGB array, not {rgb.shape} {rgb.dtype}")
    check_size(*rgb.shape[:2])
    return Picture.from_rgb(np.ascontiguousarray(rgb))


def _faces(parsed: "Parsed") -> list[Face]:
    return [
        Face(
            **dict(zip(("x", "y", "width", "height"), face["box"].tolist(), strict=True)),
            **dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), face["angles"].tolist(), strict=True)),
            score=float(face["score"]),
            landmarks=face["landmarks"].T.copy(),
            visibility=dict(zip(COMPONENTS, face["visibility"].tolist(), strict=True)),
            occluded=bool(face["occluded"]),
            stage=STAGES[face["stage"]],
            track_id=int(face["track"]) if face["track"] >= 0 else None,
        )
        for face in parsed.faces
    ]
