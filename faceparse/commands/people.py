"""`faceparse people`: embed the files that lack it, and group."""

import json
from importlib import import_module
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.run.job import Files, Job
from faceparse.run.progress import displaying
from faceparse.run.summary import Summary
from faceparse.settings import Overrides, Settings, load_settings
from faceparse.stages.group import current_embeddings, regroup
from faceparse.stages.stage import Stage
from faceparse.storage.locations import Location, locate
from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.manifest import Manifest
from faceparse.tables.part import of_sources
from faceparse.tables.repair import make_sound
from faceparse.tables.schemas import EMBEDDED, GROUPED
from faceparse.vision.models import Models
from faceparse.vision.settings import PeopleSettings
from faceparse.wording import counted


def people(
    location: Location,
    *,
    config: Location | None = None,
    overrides: Overrides = (),
    regroup: bool = False,
    refresh: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
) -> Summary:
    """What `faceparse people` does, with the same arguments."""
    settings, layout = load_settings(config, overrides), Layout(locate(location))
    with displaying(progress) as display, open_ledger(layout) as ledger:
        settings, models = chosen_embedder(ledger.manifest, embedding_only(settings), refresh)
        make_sound(ledger)
        ledger.refuse_foreign((*EMBEDDED, *GROUPED))
        ledger.create((*EMBEDDED, *GROUPED), change := Change())
        ledger.manifest.embedder = embedder_record(ledger.manifest, settings, models)
        ledger.commit(change)
        job = Job(ledger, display, settings, workers, address)
        return update(job, models, afresh=regroup)


def embedding_only(settings: Settings) -> Settings:
    kept = {"people", "weights", "stall_seconds", "wait_seconds"}
    return Settings.model_validate(settings.model_dump(include=kept, exclude_unset=True))


def chosen_embedder(manifest: Manifest, settings: Settings, refresh: bool) -> tuple[Settings, Models]:
    """The `people` settings that an index was given hold until others are."""
    record = manifest.embedder or {}
    given = settings.people.model_dump(exclude_unset=True)
    earlier = record.get("settings", {})
    if given.get("model", earlier.get("model")) != earlier.get("model"):  # those settings described that model
        earlier = {}
    update = {"people": PeopleSettings(**earlier | given), "weights": settings.weights or record.get("weights")}
    models = Models.read(settings := settings.model_copy(update=update))
    if record and record["own_model"] != _own_model(models) and not refresh:
        raise FaceparseError(
            "the index was embedded with another people.model: add --refresh to embed every file again"
        )
    if record.get("own_model") != _own_model(models):
        from faceparse.vision.embedder import Embedder

        Embedder(models, settings.people)  # one that does not load must not be recorded
    return settings, models


def _own_model(models: Models) -> str | None:
    return models.people_fingerprint if "people" in models.own else None


def embedder_record(manifest: Manifest, settings: Settings, models: Models) -> dict[str, Any]:
    return (manifest.embedder or {}) | {
        "model": models.people_fingerprint,
        "own_model": _own_model(models),
        "settings": settings.people.model_dump(exclude_unset=True),
        "weights": settings.weights,
    }


def indexed_items(files: pa.Table) -> list[Item]:
    """Rows of `files` as a stage's items."""
    columns = files.select(["source", "size_bytes", "stamp", "part"]).to_pydict().values()
    return [
        Item(source, size, stamp, task=json.dumps({"part": part}))
        for source, size, stamp, part in zip(*columns, strict=True)
    ]


def load_grouping() -> None:
    """Its libraries take over half a second to import."""
    import_module("faceparse.vision.grouping")


def update(job: Job, models: Models, afresh: bool = False) -> Summary:
    """Bring the embed and group stages up to date with the detect stage."""
    ledger, summary = job.ledger, Summary(job.ledger.layout.root, "Embedded")
    files = ledger.read("files", ["source", "size_bytes", "stamp", "faces", "made_with"])
    files = files.filter(pc.greater(files["faces"], 0))
    lacking = files.filter(pc.invert(of_sources(files, current_embeddings(ledger, ["source"])["source"].unique())))
    summary.unchanged["ok"] = len(files) - len(lacking)
    parts = {part_id: ledger.part(part_id) for part_id in lacking["part"].unique().to_pylist()}
    options = {"settings": job.settings.people, "models": models, "parts": parts}
    stage = Stage("faceparse.stages.embed:Embed", options, f"embed {models.people_fingerprint}")

    def commit(files: Files, change: Change) -> None:
        ledger.evict({shards[0].item.source for shards in files}, [EMBEDDED], change)  # another model's
        ledger.commit(change)

    items = indexed_items(lacking)
    job.run(stage, items, summary, commit, lambda shards: not shards[0].error, meanwhile=load_grouping)
    job.display.state = "grouping"
    summary.unchanged = +summary.unchanged
    summary.notes.append(
        f"The index has {counted(regroup(ledger, job.settings.people.least_similarity, afresh), 'person', 'people')}."
    )
    return summary
