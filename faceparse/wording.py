"""How counts, times and errors are put into words."""

import unicodedata
from collections.abc import Iterable

from faceparse.errors import FaceparseError


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths // 10:02}" if minutes >= 60 else f"{minutes}:{tenths / 10:04.1f}"


def plain(text: str) -> str:
    """For comparing names whatever their case and accents, and however those are encoded."""
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).casefold()


def printable(lines: Iterable[str]) -> str:
    """A file's name may hold a terminal's control codes."""
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def cause(error: BaseException) -> str:
    """One line of valid UTF-8."""
    if isinstance(error, MemoryError):
        return "not enough memory"
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    if not isinstance(error, OSError | FaceparseError):
        text = f"{type(error).__name__}: {text}"
    return " ".join(text.encode(errors="backslashreplace").decode().split())
