"""faceparse.json: what made an index's rows, and which parts hold them."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faceparse.errors import FaceparseError

FORMAT_VERSION = 2
Step = tuple[str | None, str]  # a name under _work to move to a name under the root; None deletes that one


class Recipe(NamedTuple):
    """What decides a stage's rows."""

    settings: dict[str, Any]  # by dotted key
    chosen: list[str]  # the keys that the user set; the others follow the release's defaults
    fingerprint: str  # of the weights
    version: str

    @property
    def id(self) -> str:
        made_with = self.settings, self.fingerprint, self.version
        return hashlib.sha256(json.dumps(made_with, sort_keys=True).encode()).hexdigest()[:16]

    def differences(self, earlier: "Recipe", defaults: dict[str, Any]) -> list[str]:
        """The settings that the user has chosen differently. A default that has changed is not one of them."""
        return [
            f"{key} = {json.dumps(earlier.settings[key])}, not {json.dumps(value)}"
            for key, value in self.settings.items()
            if earlier.settings.get(key, value) != value
            and (key in earlier.chosen or (key in self.chosen and value != defaults.get(key)))
        ]


@dataclass
class Manifest:
    format_version: int = FORMAT_VERSION
    # The first four are the latest job's recipe.
    settings: dict[str, Any] = field(default_factory=dict)
    chosen: list[str] = field(default_factory=list)
    fingerprint: str = ""
    version: str = ""
    made_with: dict[str, dict[str, Any]] = field(default_factory=dict)  # each recipe that `files` names
    embedder: dict[str, Any] | None = None  # the `people` settings, and `model`: the vectors' fingerprint
    roots: list[str] = field(default_factory=list)  # the folders that were given as inputs
    parts: dict[str, dict[str, int]] = field(default_factory=dict)  # for each id, its size in each table
    format_1: dict[str, str] = field(default_factory=dict)  # the parts still to be migrated, with their recipes' ids
    pending: list[list[Step]] = field(default_factory=list)  # what is left of the latest commit, in phases

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.settings, self.chosen, self.fingerprint, self.version)

    def adopt(self, recipe: Recipe) -> None:
        self.settings, self.chosen, self.fingerprint, self.version = recipe
        self.made_with[recipe.id] = recipe._asdict()

    def refuse_other(self, recipe: Recipe, defaults: dict[str, Any], root: str) -> None:
        if changes := recipe.differences(self.recipe, defaults):
            raise FaceparseError(
                f"{root} was made with {'; '.join(changes[:3])}: choose another --output, or add --overwrite"
            )

    def holding(self, table: str) -> list[str]:
        return sorted(part_id for part_id, sizes in self.parts.items() if table in sizes)
