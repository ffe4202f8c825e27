"""Parse a photo, a video or a camera's frames in this process, with no Ray and no index."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, make_dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.media.errors import MediaError, check_size
from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_pages
from faceparse.media.video.reader import VideoReader
from faceparse.picture import Bytes, Picture
from faceparse.settings import Overrides, Settings, load_settings
from faceparse.stages.footage import Footage
from faceparse.storage.locations import Location, locate, open_source
from faceparse.vision.cutter import cut
from faceparse.vision.faces import FACE_FIELDS, NO_FACES, Faces
from faceparse.vision.parser import Parser
from faceparse.vision.records import columns_of
from faceparse.wording import cause

_OF_THE_FRAME = ("frame", "time_s", "face")
_FIELDS = [field for field in FACE_FIELDS if field.name not in (*_OF_THE_FRAME, "landmarks")]
_NAMES = [name for name, *_ in columns_of(NO_FACES, _FIELDS)]
_Columns: Any = make_dataclass("_Columns", [*_NAMES, "landmarks"], frozen=True, eq=False, repr=False)


class Face(_Columns):
    """Has the columns of the `faces` table, with NaN for a float's null, and `landmarks` as one (68, 2) array."""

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
    return faces_of(parser.still(read_photo(image, parser)).faces)


def read_photo(image: Location | Bytes, parser: Parser | None = None) -> Picture:
    """With a parser, a file is decoded no larger than that needs."""
    if not isinstance(image, str) and not hasattr(image, "__fspath__"):
        return _picture(image)
    with _reading(image) as file:  # type: ignore[arg-type]
        if kind_of(file, str(image)) == "video":
            raise MediaError("this is a video or an animation: use parse_video")
        page = next(read_pages(file, parser.least_scale if parser else None))
    if page.damage:
        warnings.warn(f"{image}: {page.damage}", stacklevel=3)
    return page.picture


def parse_video(
    video: Location, *, config: Location | None = None, overrides: Overrides = (), model: Location | None = None
) -> Iterator[FrameResult]:
    """One result for each frame examined, in order. A damaged file gives what decodes, and then a warning."""
    settings = load_settings(config, overrides, model)
    parser = _parser(settings)
    with _reading(video) as file:
        if kind_of(file, str(video)) == "image":
            raise MediaError("this is a still: use parse_image")
        reader = VideoReader(file, None, settings.sample_seconds, settings.deblocking)
        for frames, faces, _ in cut(Footage(reader, parser.tracker()), parser.find_changes, lambda: reader.end_s):
            found = iter(faces_of(faces))
            for frame, time_s, shot, count in frames[["frame", "time_s", "shot", "faces"]].tolist():
                yield FrameResult(frame, time_s - reader.start_s, shot, [next(found) for _ in range(count)])
    if reader.damage:
        warnings.warn(f"{video}: {reader.damage}", stacklevel=2)


class LiveParser:
    """Follows faces through frames that arrive one at a time. It answers at once, so it cannot look back."""

    def __init__(
        self, *, config: Location | None = None, overrides: Overrides = (), model: Location | None = None
    ) -> None:
        settings = load_settings(config, overrides, model)
        tracking = settings.tracking.model_copy(update={"look_back": False})
        self._tracker = Parser(settings.model_copy(update={"tracking": tracking})).tracker()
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
        frame, shot = (latest.frame + 1, latest.shot + parsed.abrupt) if latest else (0, 0)
        self._latest = FrameResult(frame, time_s, shot, faces_of(parsed.faces))
        return self._latest

    def __repr__(self) -> str:
        return f"LiveParser(frames={self._latest.frame + 1 if self._latest else 0})"


def _parser(settings: Settings) -> Parser:
    return _kept_parser(settings, threading.get_ident())


@lru_cache(maxsize=32)
def _kept_parser(settings: Settings, _thread: int) -> Parser:
    """A parser works in buffers of its own, so threads do not share one."""
    return Parser(settings)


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


def faces_of(faces: Faces) -> list[Face]:
    columns: list[list[Any]] = []
    for _, field, values in columns_of(faces, _FIELDS):
        items = values.tolist()
        if field.names:
            items = [dict(zip(field.names, item, strict=True)) if field.shape else field.names[item] for item in items]
        elif values.dtype.kind == "i":
            items = [item if item >= 0 else None for item in items]
        columns.append(items)
    return list(map(Face, *columns, faces["landmarks"].transpose(0, 2, 1).copy()))
