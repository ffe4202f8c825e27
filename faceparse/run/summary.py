"""What a job did."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from faceparse.index.result import Result, usable, verdict

STATUSES = ("ok", "partial", "failed", "skipped")
PROBLEMS_SHOWN = 5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(lines: Iterable[str]) -> str:
    """A file's name may hold a terminal's control codes."""
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


@dataclass
class Summary:
    location: str
    indexed: Counter[str] = field(default_factory=Counter)  # this run's files, by status
    unchanged: Counter[str] = field(default_factory=Counter)  # the inputs that the index already had, by status
    frames: int = 0  # pictures gone through in this run
    faces: int = 0  # in this run's files
    seconds: float = 0.0
    problems: list[tuple[str, str]] = field(default_factory=list)  # the first few sources and errors

    @property
    def files(self) -> Counter[str]:
        """Every input, by status."""
        return self.indexed + self.unchanged

    @property
    def complete(self) -> bool:
        return not self.files["partial"] and not self.files["failed"]

    def count(self, shards: list[Result]) -> None:
        status, error = verdict(shards)
        self.indexed[status] += 1
        self.faces += sum(shard.faces for shard in usable(shards))
        if error and len(self.problems) < PROBLEMS_SHOWN:
            self.problems.append((shards[0].item.source, error))

    def __str__(self) -> str:
        statuses = ", ".join(f"{self.files[status]:,} {status}" for status in STATUSES if self.files[status])
        lines = [f"{counted(self.files.total(), 'file')} in {self.location}{statuses and ': '}{statuses}."]
        if self.indexed:
            lines.append(
                f"Indexed {counted(self.indexed.total(), 'file')} in {self.seconds:.1f} s: "
                f"{counted(self.frames, 'frame')}, {counted(self.faces, 'face')}."
            )
        if self.unchanged:
            lines.append(f"Left {counted(self.unchanged.total(), 'file')} unchanged.")
        lines += [f"  {source}: {error}" for source, error in self.problems]
        if self.files["partial"] + self.files["failed"] > len(self.problems):
            lines.append("`faceparse status` lists the failures by cause.")
        return printable(lines)
