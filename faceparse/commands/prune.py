"""`faceparse prune`: drop the rows of files that are gone."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from faceparse.errors import FaceparseError
from faceparse.run.changes import entries
from faceparse.stages.group import recount
from faceparse.storage.locations import Location, ancestors, below, is_remote, locate, plain_name, stat, store_for
from faceparse.storage.store import failing_to
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.repair import make_sound
from faceparse.tables.schemas import DETECTED, EMBEDDED
from faceparse.wording import counted


def prune(location: Location, *, force: bool = False) -> str:
    """Returns what was done, in words. With `force`, what looks like an unmounted disk counts as deleted too."""
    with open_ledger(Layout(locate(location))) as ledger:
        make_sound(ledger)
        known = entries(ledger)
        folders = {source: next(ancestors(source), source) for source in known}
        with ThreadPoolExecutor(16) as pool:
            listed = dict(zip(unique := list(set(folders.values())), pool.map(_names, unique), strict=True))
        gone = {
            source for source, folder in folders.items() if plain_name(source).rpartition("/")[2] not in listed[folder]
        }
        if not force:
            kept = {folder for source, folder in folders.items() if source not in gone}
            _refuse_unmounted({folders[source] for source in gone if known[source].frames}, kept, ledger.manifest.roots)
        if gone:
            families = DETECTED, EMBEDDED, ("appearances",), ("corrections",)
            ledger.evict(gone, families, change := Change())
            ledger.commit(change)
            recount(ledger)
    return f"Dropped {counted(len(gone), 'deleted file')}. The index has {counted(len(known) - len(gone), 'file')}."


def _names(folder: str) -> dict[str, int]:
    with failing_to(f"list {folder}"):
        try:
            return store_for(folder).sizes(folder)
        except NotADirectoryError:
            return {}


def _exists(folder: str) -> bool:
    try:
        return bool(_names(folder)) if is_remote(folder) else stat(folder).size < 0
    except (FileNotFoundError, NotADirectoryError):
        return False


def _refuse_unmounted(losing: set[str], kept: set[str], roots: list[str]) -> None:
    """A disk that is not mounted leaves an empty folder, or takes the folder that was given as an input with it."""
    exists, alive = cache(_exists), kept | {above for folder in kept for above in ancestors(folder)}
    for folder in sorted(losing - alive):
        steps = [folder, *ancestors(folder)]
        at = next((n for n, step in enumerate(steps) if exists(step)), len(steps) - 1)
        there, missing = steps[at], steps[max(at - 1, 0)]
        holds_input = any(below(root, missing) is not None for root in roots)
        within_live_input = any(below(there, root) is not None and root in alive for root in roots)
        if holds_input or not _names(there) or not (there in alive or within_live_input):
            raise FaceparseError(
                f"every indexed file under {missing} is gone, as when a disk is not mounted, so nothing was dropped: "
                "mount it, use `faceparse move` if it has moved, or add --force if it was deleted"
            )
