"""A folder that `blur` or `export` writes into. It keeps a hidden record of what was made from what, to resume by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from faceparse.errors import FaceparseError
from faceparse.run.changes import entries
from faceparse.run.job import Files
from faceparse.run.summary import Summary
from faceparse.stages.outputs import made_with
from faceparse.storage.locations import below, joined, stat
from faceparse.storage.outputs import Test, claim
from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, Ledger, open_ledger
from faceparse.tables.manifest import Recipe
from faceparse.tables.schemas import WRITTEN

HOME = ".faceparse/"


class Folder:
    def __init__(self, ledger: Ledger, recipe: Recipe, is_input: Test, overwrite: bool) -> None:
        self.ledger, self.root, self._recipe = ledger, ledger.layout.root, recipe
        self.is_input, self._overwrite, self.known = is_input, overwrite, entries(ledger)
        self._outputs: dict[str, list[str]] = defaultdict(list)  # paths by source
        self._sizes: dict[str, int] = {}  # by path
        rows = ledger.read("outputs", ["source", "path", "size_bytes"]).drop_columns("part").to_pydict().values()
        for source, path, size in zip(*rows, strict=True):
            self._outputs[source].append(path)
            self._sizes[path] = size

    def at(self, path: str) -> str:
        return joined(self.root, f"/{path}")

    def claim(self, path: str) -> None:
        ours = path.startswith(HOME)
        claim(self.at(path), self.is_input, lambda there: ours or self._sizes.get(path) == there.size, self._overwrite)

    def unfinished(self, items: Iterable[Item], summary: Summary) -> Iterator[Item | None]:
        """None for each item whose outputs are there, made from the file as it is and in the same way."""
        there = (
            {below(item.source, self.root) for item in self.ledger.layout.store.walk(self.root)}
            if self.known
            else set()
        )
        for item in items:
            entry = self.known.get(item.source)
            same = entry and (*item.version, made_with(self._recipe.id, item), False) == (
                *entry[:2],
                entry.made_with,
                entry.retry,
            )
            if entry and same and all(f"/{path}" in there for path in self._outputs[item.source]):
                summary.count_unchanged(item.source, entry.status, entry.error)
                yield None
            else:
                yield item

    def commit(self, files: Files, change: Change) -> None:
        outputs = [output for (result,) in files for output in result.outputs]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self.claim, [output["path"] for output in outputs]))
        change.outputs |= {output["path"]: output["staged"] for output in outputs}
        self.remove({result.item.source for (result,) in files}, change)

    def remove(self, sources: set[str], change: Change) -> None:
        """Commit the change, less the sources' earlier outputs. One that the user has altered since is left."""
        for path in (path for source in sources for path in self._outputs.pop(source, ())):
            with suppress(FileNotFoundError):
                if (
                    path not in change.outputs
                    and (there := stat(self.at(path))).size == self._sizes[path]
                    and not self.is_input(there)
                ):
                    change.outputs[path] = None
        if earlier := sources & self.known.keys():
            self.ledger.evict(earlier, [WRITTEN], change)
        self.ledger.commit(change)


@contextmanager
def open_folder(root: str, recipe: Recipe, is_input: Test, overwrite: bool, same: Iterable[str]) -> Iterator[Folder]:
    """The settings named in `same` must be those of the folder's last job, unless it is to be overwritten."""
    with open_ledger(Layout(root, HOME), WRITTEN) as ledger:
        earlier = ledger.manifest.settings
        if (
            ledger.exists
            and not overwrite
            and (keys := [key for key in same if earlier.get(key) != recipe.settings[key]])
        ):
            raise FaceparseError(
                f"{root} was written with another {keys[0]}: choose another --output, or add --overwrite"
            )
        ledger.check()
        change = Change({(table, part): None for part in ledger.lost for table in ledger.manifest.parts[part]})
        ledger.manifest.made_with, ledger.lost = {}, {}
        ledger.manifest.adopt(recipe)
        ledger.commit(change)
        yield Folder(ledger, recipe, is_input, overwrite)
