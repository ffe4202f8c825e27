"""`faceparse blur`: hide every face in photos and videos."""

import json
import os
from collections.abc import Iterable
from importlib.metadata import version
from urllib.parse import quote

import numpy as np

from faceparse.commands.folder import HOME, Folder, open_folder
from faceparse.errors import FaceparseError
from faceparse.media.suffixes import format_by_suffix
from faceparse.run.inputs import Inputs, Only
from faceparse.run.job import Job
from faceparse.run.progress import displaying
from faceparse.run.summary import Summary
from faceparse.settings import Overrides, Settings, load_settings
from faceparse.stages.stage import Stage
from faceparse.storage.locations import Location, below, locate, plain_name, real_location, shared_start
from faceparse.storage.outputs import MARK, writing_output
from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.manifest import Recipe
from faceparse.view.templates import template
from faceparse.vision.models import Models
from faceparse.wording import counted

REVIEW = "review.html"
STYLES = ("blur", "pixels", "solid")


def blur(
    inputs: Location | Iterable[Location],
    output: Location,
    *,
    style: str = "blur",
    keep: Location | Iterable[Location] = (),
    config: Location | None = None,
    overrides: Overrides = (),
    exclude: Iterable[str] = (),
    only: Only | None = None,
    workers: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Summary:
    """What `faceparse blur` does, with the same arguments."""
    if style not in STYLES:
        raise FaceparseError(f"style must be one of {', '.join(STYLES)}")
    settings, root = load_settings(config, overrides, base="blur"), locate(output)
    if settings.sample_seconds:
        raise FaceparseError("blur must look at every frame: leave sample_seconds at 0")
    photos = [keep] if isinstance(keep, str | os.PathLike) else list(keep)
    models, summary = Models.read(settings), Summary(root, "Blurred")
    with displaying(progress) as display:
        found = Inputs(inputs, Layout(root, HOME), exclude, only)
        if inside := next(
            (
                each
                for each in (*found.named, *found.listed)
                if below(real_location(each), real_location(root)) is not None
            ),
            None,
        ):
            raise FaceparseError(f"the input {inside} is within the output folder: give another output")
        display.state = "listing the inputs"
        items, kept = _named(found), _vectors(photos, settings, models)
        reals = {item.real or item.source for item in items} | {real_location(locate(photo)) for photo in photos}
        chosen = {"command": "blur", "style": style, "keep": kept.round(3).tolist(), **settings.deciding_rows()}
        recipe = Recipe(chosen, [], models.fingerprint, version("faceparse"))
        options = {
            "recipe_id": recipe.id,
            "settings": settings,
            "models": models,
            "style": style,
            "kept": kept,
            "only": found.kind,
        }
        with (
            open_folder(
                root, recipe, lambda there: real_location(there.source) in reals, overwrite, ["command"]
            ) as folder,
            writing_output(folder.at(REVIEW), folder.is_input, overwrite) as page,
        ):
            there = {(below(item.source, root) or "/")[1:] for item in folder.ledger.layout.store.walk(root)}
            for item in items:
                if (name := json.loads(item.task)["name"]) in there and format_by_suffix(name):
                    folder.claim(name)  # before any work; each is claimed again when it is moved into place
            job = Job(folder.ledger, display, settings, workers, address)
            job.run(
                Stage("faceparse.stages.blur:Blur", options, recipe.id),
                folder.unfinished(items, summary),
                summary,
                folder.commit,
                example=found.example,
            )
            page.write(_review(folder, summary).encode(errors="backslashreplace"))
    return summary


def _named(found: Inputs) -> list[Item]:
    """Each file once, with its name below its input. The files of a list are named below the folder that they share."""
    listed = set(found.listed)
    shared = shared_start([plain_name(line).split("/")[:-1] for line in listed])
    items: dict[str, Item] = {}
    seen = set()
    for root, item in found:
        name = "/".join(plain_name(item.source).split("/")[shared:]) if root in listed else below(item.source, root)
        name = (name or plain_name(root).rpartition("/")[2]).encode(errors="replace").decode().lstrip("/")
        if item.source in seen:
            continue
        seen.add(item.source)
        if {"..", ".", ""} & set(name.split("/")):  # an S3 key may hold anything
            item = item._replace(error="its name would lead out of the output folder")
        elif name in items and format_by_suffix(name):
            raise FaceparseError(
                f"{items[name].source} and {item.source} would both be written as {name}: blur them separately"
            )
        items[name if name not in items else item.source] = item._replace(task=json.dumps({"name": name}))
    return list(items.values())


def _vectors(photos: list[Location], settings: Settings, models: Models) -> np.ndarray:
    if not photos:
        return np.zeros((0, 0), np.float32)
    from faceparse.commands.search import vector_in
    from faceparse.vision.embedder import Embedder
    from faceparse.vision.parser import Parser

    parser, embedder = Parser(Settings(weights=settings.weights), models), Embedder(models, settings.people)
    return np.array([vector_in(photo, None, parser, embedder, "Crop it to the one to keep.") for photo in photos])


def _review(folder: Folder, summary: Summary) -> str:
    cards: dict[str, dict[str, object]] = {}
    for row in folder.ledger.read("outputs").sort_by("source").to_pylist():
        details, card = json.loads(row["details"]), cards.setdefault(row["source"], {})
        card |= (
            {"sheet": quote(row["path"])}
            if details.get("sheet")
            else details | {"path": row["path"], "link": quote(row["path"])}
        )
    failed = [row for row in folder.ledger.read("files").sort_by("source").to_pylist() if row["status"] == "failed"]
    if changed := [card for card in cards.values() if card["note"]]:
        summary.notes.append(
            f"{counted(len(changed), 'file')} changed format, such as {changed[0]['path']}: {changed[0]['note']}."
        )
    summary.notes += ["A file that failed has no output."] * (not summary.complete)
    summary.notes.append(f"Some faces may have been missed. Check the result, starting from {folder.at(REVIEW)}")
    return template("review.html").render(cards=list(cards.values()), failed=failed, mark=MARK)
