"""`faceparse index`: run the detect stage on what is new or changed."""

from collections.abc import Iterable
from importlib.metadata import version

from faceparse.errors import FaceparseError
from faceparse.run.changes import Changes, Entry, entries
from faceparse.run.inputs import Inputs, Only
from faceparse.run.job import Files, Job
from faceparse.run.progress import displaying
from faceparse.run.summary import Summary
from faceparse.settings import Overrides, Settings, load_settings
from faceparse.stages.stage import Stage
from faceparse.storage.locations import Location, below, locate
from faceparse.tables.layout import EMPTY_ID, Layout
from faceparse.tables.ledger import Change, Ledger, open_ledger
from faceparse.tables.manifest import Manifest, Recipe
from faceparse.tables.repair import make_sound
from faceparse.tables.result import Result, needs_retry, usable
from faceparse.tables.schemas import DETECTED, EMBEDDED, GROUPED, INDEX_TABLES
from faceparse.tables.snapshot import Snapshot
from faceparse.vision.models import Models
from faceparse.wording import counted

NOTHING_REPLACED = "Nothing has been replaced yet: run the same command again."


def recipe_of(settings: Settings, models: Models) -> Recipe:
    """The user's own model files count by what they are, and not by where they lie."""
    values = settings.deciding_rows() | {"model": models.hog_digest, "weights": "own" if settings.weights else None}
    return Recipe(values, sorted(settings.chosen() & values.keys()), models.fingerprint, version("faceparse"))


def changes_of(found: Inputs, snapshot: Snapshot | None, recipe: Recipe, summary: Summary, refresh: bool) -> Changes:
    made_with = snapshot.manifest.made_with if snapshot else {}

    def outdated(entry: Entry) -> bool:
        """A new release may read what an earlier one could not, and there are no rows to lose by trying."""
        if refresh:
            return entry.made_with != recipe.id
        return not entry.frames and made_with.get(entry.made_with, {}).get("version") != recipe.version

    return Changes(found, entries(snapshot) if snapshot else {}, summary, outdated)


def index(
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
    workers: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Summary:
    """What `faceparse index` does, with the same arguments. If Ray is already initialised, the job runs on it."""
    settings, layout = load_settings(config, overrides, model), Layout(locate(output))
    models, summary = Models.read(settings), Summary(layout.root)
    recipe, tables = recipe_of(settings, models), INDEX_TABLES if people else DETECTED
    with displaying(progress) as display:
        found = Inputs(inputs, layout, exclude, only)
        with open_ledger(layout, tables) as ledger:
            writer = _Writer(ledger, recipe, found, tables, overwrite)
            if people:
                from faceparse.commands import people as grouping

                earlier = Manifest() if overwrite else ledger.manifest
                settings, models = grouping.chosen_embedder(earlier, settings, refresh)
                writer.embedder = grouping.embedder_record(earlier, settings, models)
            writer.prepare()
            changes = changes_of(found, None if writer.replacing else ledger, recipe, summary, refresh)
            writer.known = changes.known
            options = {
                "settings": settings,
                "models": models,
                "made_with": recipe.id,
                "people": people,
                "only": found.kind,
            }
            stage = Stage(
                "faceparse.stages.detect:Detect", options, f"{recipe.id} {people and models.people_fingerprint}"
            )
            meanwhile = grouping.load_grouping if people else lambda: None
            job = Job(ledger, display, settings, workers, address)
            try:
                job.run(stage, changes, summary, writer.commit, writer.wanted, found.example, meanwhile)
            except KeyboardInterrupt as stop:
                if writer.replacing:
                    stop.add_note(NOTHING_REPLACED)
                raise
            writer.finish(changes)
            _add_notes(summary, found, ledger, recipe)
            if people:
                later = grouping.update(job, models)
                summary.notes += str(later).splitlines()[1:] if later.indexed else later.notes
            elif writer.evicted and ledger.manifest.holding("appearances"):
                from faceparse.stages.group import recount

                recount(ledger)
    return summary


class _Writer:
    def __init__(self, ledger: Ledger, recipe: Recipe, found: Inputs, tables: tuple[str, ...], overwrite: bool) -> None:
        self._ledger, self._recipe, self._found, self._tables = ledger, recipe, found, tables
        self.replacing = overwrite and bool(ledger.layout.part_sizes("files").keys() - {EMPTY_ID})
        self._overwrite, self._held, self.evicted = overwrite, Change(), False
        self.known: dict[str, Entry] = {}
        self.embedder: dict[str, object] | None = None

    def prepare(self) -> None:
        ledger = self._ledger
        if self.replacing:
            ledger.check()
            sources = entries(ledger) if self._found.empty_folders else ()
            for folder in self._found.empty_folders:
                if any(below(source, folder) for source in sources):
                    raise FaceparseError(f"{folder} is empty, as an unmounted disk is, so the index was not replaced")
            return
        if not self._overwrite:
            ledger.manifest.refuse_other(self._recipe, Settings().deciding_rows(), ledger.layout.root)
            make_sound(ledger)
        self._begin(fresh=self._overwrite)

    def _begin(self, fresh: bool) -> None:
        ledger, change = self._ledger, Change()
        if fresh:
            ledger.drop(INDEX_TABLES, change, empty_too=True)
            ledger.manifest = Manifest(parts=ledger.manifest.parts)
        else:
            ledger.refuse_foreign(self._tables)
        before = repr(ledger.manifest)
        ledger.manifest.adopt(self._recipe)
        ledger.manifest.embedder = self.embedder or ledger.manifest.embedder
        ledger.manifest.roots = sorted({*ledger.manifest.roots, *self._found.folders})
        ledger.create(self._tables, change, again=fresh)
        if change.parts or repr(ledger.manifest) != before:
            ledger.commit(change)

    def wanted(self, shards: list[Result]) -> bool:
        """Rows are not given up for fewer, when the fault may pass."""
        entry, frames = self.known.get(shards[0].item.source), sum(shard.count for shard in usable(shards))
        return not (entry and needs_retry(shards) and frames < entry.frames)

    def commit(self, files: Files, change: Change) -> None:
        if self.replacing:  # the old index goes only once there is something to take its place
            self._held.parts |= change.parts
            if not any(shard.count for shards in files for shard in shards):
                return
            self._begin(fresh=True)
            self.replacing, change = False, self._held
        self._evict({shards[0].item.source for shards in files} & self.known.keys(), change)
        self._ledger.commit(change)

    def _evict(self, sources: set[str], change: Change) -> None:
        if sources:
            self._ledger.evict(sources, (DETECTED, EMBEDDED, GROUPED[:1]), change)
            self.evicted = True

    def finish(self, changes: Changes) -> None:
        if self.replacing:
            raise FaceparseError("no picture could be read from the inputs, so the index was not replaced")
        if stale := set(changes.stale_failures):
            self._evict(stale, change := Change())
            self._ledger.commit(change)


def _add_notes(summary: Summary, found: Inputs, ledger: Ledger, recipe: Recipe) -> None:
    if summary.files["partial"] + summary.files["failed"] > len(summary.problems):
        summary.notes.insert(0, "`faceparse status` lists the failures by cause.")
    if found.left_out:
        summary.notes.append(f"Left out {counted(found.left_out, 'file or folder', 'files or folders')} by name.")
    if len(ledger.manifest.made_with) > 1:
        made_with = ledger.read("files", ["made_with"])["made_with"].to_pylist()
        if older := len(made_with) - made_with.count(recipe.id):
            summary.notes.append(
                f"{counted(older, 'file')} in the index came from earlier models. --refresh redoes them."
            )
