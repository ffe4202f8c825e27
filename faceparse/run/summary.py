"""What a job did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from faceparse.tables.result import Result, verdict
from faceparse.wording import counted, printable

STATUSES = ("ok", "partial", "failed", "skipped")
PROBLEMS_SHOWN, SUFFIXES_SHOWN = 5, 8


def suffix_of(source: str) -> str:
    return PurePosixPath(source).suffix.lower() or "(no suffix)"


def by_suffix(counts: Counter[str]) -> str:
    shown = [f"{count:,} {suffix}" for suffix, count in counts.most_common(SUFFIXES_SHOWN)]
    others = sum(count for _, count in counts.most_common()[SUFFIXES_SHOWN:])
    return ", ".join(shown + [f"{others:,} others"] * bool(others))


@dataclass
class Summary:
    location: str
    verb: str = "Indexed"
    indexed: Counter[str] = field(default_factory=Counter)  # this run's files, by status
    unchanged: Counter[str] = field(default_factory=Counter)  # the inputs that were already done, by status
    skipped: Counter[str] = field(default_factory=Counter)  # of both, by suffix
    frames: int = 0  # pictures gone through in this run
    faces: int = 0  # in this run's files
    seconds: float = 0.0
    problems: list[tuple[str, str]] = field(default_factory=list)  # the first few sources and errors
    notes: list[str] = field(default_factory=list)

    @property
    def files(self) -> Counter[str]:
        """Every input, by status."""
        return self.indexed + self.unchanged

    @property
    def complete(self) -> bool:
        return not self.files["partial"] and not self.files["failed"]

    def count(self, shards: list[Result]) -> None:
        status, error = verdict(shards)
        self._count(self.indexed, shards[0].item.source, status, error)

    def count_unchanged(self, source: str, status: str, error: str | None = None) -> None:
        self._count(self.unchanged, source, status, error)

    def _count(self, counts: Counter[str], source: str, status: str, error: str | None) -> None:
        counts[status] += 1
        if status == "skipped":
            self.skipped[suffix_of(source)] += 1
        if error and len(self.problems) < PROBLEMS_SHOWN:
            self.problems.append((source, error))

    def __str__(self) -> str:
        statuses = ", ".join(f"{self.files[status]:,} {status}" for status in STATUSES if self.files[status])
        lines = [f"{counted(self.files.total(), 'file')} in {self.location}{statuses and ': '}{statuses}."]
        if self.indexed:
            lines.append(
                f"{self.verb} {counted(self.indexed.total(), 'file')} in {self.seconds:.1f} s: "
                f"{counted(self.frames, 'frame')}, {counted(self.faces, 'face')} in them."
            )
        if self.unchanged:
            lines.append(f"Left {counted(self.unchanged.total(), 'file')} unchanged.")
        if self.skipped:
            lines.append(f"Skipped, as they hold no picture: {by_suffix(self.skipped)}.")
        lines += [f"  {source}: {error}" for source, error in self.problems]
        return printable(lines + self.notes)
