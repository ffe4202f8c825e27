"""The one rule for everything that faceparse writes for the user.

An input is never replaced. Any other file is replaced only if faceparse made it, or the user said --overwrite.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from faceparse.errors import FaceparseError
from faceparse.storage.locations import open_source, stat, store_for
from faceparse.storage.store import Item, failing_to

MARK = "made by faceparse"  # in a comment or a tag of each single output
_SEARCHED_BYTES = 32 << 20  # at each end: tags may follow a long video's index, or a picture's pixels

Test = Callable[[Item], bool]


def claim(target: str, is_input: Test, is_ours: Test, overwrite: bool) -> None:
    """Raise unless `target` may be written. The tests are given the file that is there now."""
    with failing_to(f"write {target}"):
        try:
            there = stat(target)
        except FileNotFoundError:
            return
        if there.size < 0:
            raise FaceparseError(f"cannot write {target}: it is a folder or a device")
        if is_input(there):
            raise FaceparseError(f"{target} is one of the inputs: give another output")
        if not overwrite and not is_ours(there):
            raise FaceparseError(f"{target} exists and faceparse did not make it: give another output, or --overwrite")


@contextmanager
def writing_output(target: str, is_input: Test, overwrite: bool, mark: str = MARK) -> Iterator[BinaryIO]:
    """A single file, which appears whole or not at all. Its content must hold `mark`, by which a later run knows it."""

    def is_marked(there: Item) -> bool:
        with open_source(target) as file:
            head = file.read(_SEARCHED_BYTES)
            file.seek(max(there.size - _SEARCHED_BYTES, len(head)))
            return mark.encode() in head or mark.encode() in file.read()

    claim(target, is_input, is_marked, overwrite)
    with failing_to(f"write {target}"), store_for(target).writing(target) as file:
        yield file
        claim(target, is_input, is_marked, overwrite)  # writing may have taken hours
