"""`faceparse index --dry-run`: what would be done, and what it would cost, from a sample."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from faceparse.commands.index import changes_of, recipe_of
from faceparse.errors import FaceparseError
from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_pages
from faceparse.media.suffixes import likely_a_still
from faceparse.media.video.reader import VideoReader
from faceparse.media.video.spans import plan_spans
from faceparse.run.inputs import Inputs, Only
from faceparse.run.summary import Summary
from faceparse.run.units import cost_s
from faceparse.settings import Overrides, Settings, load_settings
from faceparse.storage.locations import Location, locate, open_source
from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.schemas import FIELDS
from faceparse.tables.snapshot import take_snapshot
from faceparse.vision.embedder import Embedder
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser
from faceparse.vision.records import columns_of, record_type
from faceparse.vision.sampler import Sampler
from faceparse.wording import counted, printable

_SAMPLED = {"video": 40, "image": 120}
_SPAN_S, _SPANS_SAMPLED, _MOST_FRAMES = 5.0, 48, 300
_FILE_BYTES, _FILE_S = 160, 3e-4  # a row of `files`, and the job's own work for it


@dataclass(frozen=True)
class Estimate:
    new: int
    redone: int
    unchanged: int
    size_bytes: int  # of the files to be indexed
    sampled: int
    frames: int
    faces: int
    core_hours: float
    index_bytes: int  # that they would add
    notes: list[str]

    def __str__(self) -> str:
        cost = (
            f"{self.core_hours:,.2f} core-hours"
            if self.core_hours >= 0.1
            else f"{self.core_hours * 3600:,.1f} core-seconds"
        )
        lines = [
            f"Would index {counted(self.new, 'new file')} and {self.redone:,} again ({self.size_bytes / 1e6:,.1f} MB), "
            f"and leave {self.unchanged:,} unchanged."
        ]
        if self.sampled:
            lines.append(
                f"From a sample of {counted(self.sampled, 'file')}: about {counted(self.frames, 'frame')} with "
                f"{counted(self.faces, 'face')} in them, {cost} on this machine, "
                f"and {self.index_bytes / 1e6:,.2f} MB of index."
            )
        return printable(lines + self.notes)


def estimate(
    inputs: Location | Iterable[Location],
    output: Location,
    *,
    config: Location | None = None,
    overrides: Overrides = (),
    model: Location | None = None,
    exclude: Iterable[str] = (),
    only: Only | None = None,
    people: bool = False,
    refresh: bool = False,
    overwrite: bool = False,
) -> Estimate:
    """Takes the arguments of `index`. It writes nothing, and works on the sample in this process."""
    settings, layout = load_settings(config, overrides, model), Layout(locate(output))
    models, summary, found = Models.read(settings), Summary(layout.root), Inputs(inputs, layout, exclude, only)
    recipe, snapshot = recipe_of(settings, models), None if overwrite else take_snapshot(layout)
    if snapshot:
        snapshot.manifest.refuse_other(recipe, Settings().deciding_rows(), layout.root)
    changes = changes_of(found, snapshot, recipe, summary, refresh)
    items = list(filter(None, changes))
    totals, sample = np.zeros(3), _sample([item for item in items if item.size > 0])
    if sample:
        trial = _Trial(settings, models, people, found.kind, max(_SPANS_SAMPLED // len(sample), 1))
        totals += sum(weight * trial.measure(item) for item, weight in sample.items())
    seconds, frames, faces = totals.tolist()
    redone = sum(item.source in changes.known for item in items)
    return Estimate(
        len(items) - redone,
        redone,
        summary.unchanged.total(),
        sum(item.version[0] for item in items),
        len(sample),
        round(frames),
        round(faces),
        (seconds + _FILE_S * len(items)) / 3600,
        round(frames * _row_bytes("frames") + faces * _row_bytes("faces") + len(items) * _FILE_BYTES),
        summary.notes,
    )


def _row_bytes(table: str) -> int:
    return sum(values.nbytes for _, _, values in columns_of(np.zeros(1, record_type(FIELDS[table])), FIELDS[table]))


def _sample(items: list[Item]) -> dict[Item, float]:
    """Files drawn in proportion to their rough cost, each with the number of files that it stands for."""
    sample: dict[Item, float] = {}
    for kind, count in _SAMPLED.items():
        rest = sorted((item for item in items if likely_a_still(item.source) == (kind == "image")), key=cost_s)
        costs = np.array([cost_s(item) for item in rest])
        while rest and (len(rest) <= count or costs[-1] * count >= costs.sum()):  # too large to leave to chance
            sample[rest.pop()], costs, count = 1.0, costs[:-1], count - 1
        if rest and count:
            step = costs.sum() / count
            drawn = Counter(np.searchsorted(costs.cumsum(), (np.arange(count) + 0.5) * step).tolist())
            sample |= {rest[at]: times * step / costs[at] for at, times in drawn.items()}
    return sample


class _Trial:
    def __init__(self, settings: Settings, models: Models, people: bool, only: str | None, spans: int) -> None:
        self._settings, self._only, self._spans, self._parser = settings, only, spans, Parser(settings, models)
        self._embedder = Embedder(models, settings.people) if people else None
        self._parser.warm_up()

    def measure(self, item: Item) -> np.ndarray:
        """CPU seconds, frames examined and faces, for the whole file."""
        with suppress(OSError, FaceparseError), open_source(item.source) as file:
            started, kind = time.thread_time(), kind_of(file, item.source)
            sampler, counts = self._embedder and Sampler(self._embedder), np.zeros(2)
            if kind == "other" or self._only not in (None, kind):
                return np.array([time.thread_time() - started, 0, 0])
            if kind == "image":
                for page in read_pages(file, self._parser.least_scale):
                    counts += 1, len((parsed := self._parser.still(page.picture)).faces)
                    if sampler:
                        sampler.see([parsed], [page.picture])
                return np.r_[time.thread_time() - started, counts]
            whole = plan_spans(file, self._settings.shard_seconds)
            duration_s = sum(span.seconds for span in whole)
            spans = plan_spans(file, max(_SPAN_S, duration_s / 4 / self._spans)) if duration_s > 3 * _SPAN_S else whole
            started, seen_s = time.thread_time(), 0.0
            for at in np.unique(((np.arange(self._spans) + 0.5) * len(spans) / self._spans).astype(int)):
                reader, tracker = (
                    VideoReader(file, spans[at], self._settings.sample_seconds, self._settings.deblocking),
                    self._parser.tracker(),
                )
                frames = islice(reader, _MOST_FRAMES) if duration_s else reader
                parsed_frames = [
                    parsed for frame in frames for parsed in tracker.push(frame.picture, frame.time_s)
                ] + tracker.finish()
                counts += len(parsed_frames), sum(len(parsed.faces) for parsed in parsed_frames)
                seen_s += reader.end_s - reader.start_s
            return np.r_[time.thread_time() - started, counts] * max(duration_s / max(seen_s, 1e-9), 1)
        return np.zeros(3)
