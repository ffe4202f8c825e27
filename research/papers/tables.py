"""The first paper's Tables III and IV, and what each restriction saves, as rows of figures. Times are CPU time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import process_time

import numpy as np

from faceparse.vision.appearance import Appearance
from faceparse.vision.detector import Proposer
from faceparse.vision.faces import Faces
from faceparse.vision.frames import Parsed
from faceparse.vision.kernels.suppression import suppress
from faceparse.vision.parser import Parser
from faceparse.vision.search import Search
from faceparse.vision.settings import ParseSettings
from faceparse.vision.stopwatch import TIMED_STAGES, Stopwatch
from research.evaluation.scores import BOX, Row, detection
from research.papers.footage import FOOTAGE, Footage, Shown, files

_ALL_OFF = {"restrict_levels": False, "restrict_regions": False, "restrict_poses": False}


class Measure:
    """Accuracy, and time by stage."""

    def __init__(self) -> None:
        self._labels: list[Row] = []
        self._faces: list[Row] = []
        self._cpu_s, self._frames, self._stages = 0.0, 0, np.zeros(len(TIMED_STAGES))

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = process_time()
        yield
        self._cpu_s += process_time() - start

    def frame(self, labels: list[Row], faces: Faces, watch: Stopwatch) -> None:
        self._frames += 1
        self._stages += watch.ms
        self._labels += labels
        self._faces += [label | dict(zip(BOX, box, strict=True)) for label in labels[:1] for box in faces["box"]]

    def figures(self) -> dict[str, float]:
        """The stopwatch reads the wall clock, so it only says how the CPU time divides."""
        total = 1e3 * self._cpu_s / self._frames
        stages = dict(zip(TIMED_STAGES, total * self._stages / self._stages.sum(), strict=True))
        counted = sum(bool(label["counts"]) for label in self._labels)
        return {"faces": counted, **detection(self._labels, self._faces), **stages, "total": total}


def whole_pipeline(settings: ParseSettings, sets: Path, footage: Footage) -> dict[str, float]:
    """Without tracking, frames are independent, and only the scored ones are run."""
    parser = Parser(settings)

    def run(measure: Measure, frames: Iterable[Shown]) -> None:
        tracker = parser.tracker() if footage.every and settings.tracking.enabled else None
        parsed: list[Parsed] = []
        labelled = []
        for picture, time_s, labels in frames:
            if tracker or labels:
                labelled.append(labels)
                with measure.timing():
                    parsed += tracker.push(picture, time_s) if tracker else [parser.still(picture)]
        with measure.timing():
            parsed += tracker.finish() if tracker else []
        for labels, (faces, watch, *_) in zip(labelled, parsed, strict=True):
            measure.frame(labels, faces, watch)

    run(Measure(), itertools.islice(next(files(sets, footage)), 21))  # loads the kernels
    measure = Measure()
    for frames in files(sets, footage):
        run(measure, frames)
    return measure.figures()


def single_steps(
    settings: ParseSettings, appearance: Callable[[ParseSettings], Appearance], proposer: Proposer, sets: Path
) -> Iterator[tuple[str, dict[str, float]]]:
    """Face-Detect and Face-Track alone, with each restriction off in turn if the parts are HOG.

    They run on the scored one-face frames whose previous frame has a face by Face-Detect, which Face-Track starts from.
    """
    detector, steps = Parser(settings).detector, []
    for frames in files(sets, FOOTAGE["one face"]):
        for before, (picture, _, labels) in itertools.pairwise(frames):
            if labels and len(previous := detector.find(before.picture, Stopwatch())):
                least = settings.faces.min_height(picture.width, picture.height)
                steps.append((picture, labels, proposer.propose(picture, least, Stopwatch())[:, :4], previous))

    changes: dict[str, dict[str, bool]] = {"": {}}
    if settings.search.parts == "hog":
        changes |= {f", {name} off": {name: False} for name in _ALL_OFF} | {", all off": _ALL_OFF}
    for step, (suffix, change) in itertools.product(("Face-Detect", "Face-Track"), changes.items()):
        if step == "Face-Detect" and list(change) == ["restrict_poses"]:  # it always tries every pose
            continue
        changed = settings.model_copy(update={"search": settings.search.model_copy(update=change)})
        search, measure = Search(appearance(changed), changed.search), Measure()
        search.track(steps[0][0], steps[0][3], Stopwatch())  # loads the kernels
        for picture, labels, windows, previous in steps:
            with measure.timing():
                watch = Stopwatch()
                if step == "Face-Detect":
                    faces = search.detect(picture, windows, watch)
                else:
                    faces = search.track(picture, previous, watch)
            measure.frame(labels, suppress(faces[faces["accepted"]], settings.faces.max_overlap), watch)
        yield step + suffix, measure.figures()
