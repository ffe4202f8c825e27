"""A job's settings: the defaults, then a TOML file, then `--set`."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from faceparse.errors import FaceparseError
from faceparse.vision.settings import ParseSettings

Overrides = Iterable[str] | Mapping[str, Any]
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # wheel or checkout
_FILES = ("model", "weights", "people.model")
_NOT_IN_RESULTS = (*_FILES, "stall_seconds", "wait_seconds")


class Settings(ParseSettings):
    shard_seconds: float = Field(
        30, ge=0.1, description="Length of a shard. Longer ones restart the tracker less often, and share out worse."
    )
    stall_seconds: float = Field(
        300, ge=1, description="How long a worker may read no byte and finish no frame before it is taken for hung."
    )
    wait_seconds: float = Field(1800, ge=1, description="How long a job may wait with no CPU of its cluster free.")

    def chosen(self) -> set[str]:
        """The keys that were set, and not left to their defaults."""
        return set(_flat(self.model_dump(exclude_unset=True)))

    def deciding_rows(self) -> dict[str, Any]:
        """The settings that decide the detect stage's rows, by dotted key."""
        values = _flat(self.model_dump(mode="json", exclude={"people"}))
        return {key: value for key, value in values.items() if key not in _NOT_IN_RESULTS}


def load_settings(
    config: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
    model: str | os.PathLike[str] | None = None,
    base: str | None = None,
) -> Settings:
    """`config` is a shipped configuration's name or a file. `overrides` are "key=value" strings, or a mapping.

    `base` is a shipped configuration that stands in for the defaults.
    """
    values = (_read(base) if base else {}) | (_read(os.fspath(config)) if config is not None else {})
    values |= _flat(overrides) if isinstance(overrides, Mapping) else dict(map(_assignment, overrides))
    if model is not None:
        values["model"] = os.fspath(model)
    values |= _paths(values, Path.cwd())

    defaults = _flat(Settings().model_dump())
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in defaults:
            raise FaceparseError(f"unknown setting {key!r}; the nearest is {_nearest_key(key, defaults)!r}")
        if isinstance(value, bool) and type(defaults[key]) in (int, float):  # pydantic would take it for 0 or 1
            raise FaceparseError(f"bad value {value!r} for {key}: input should be a number")
        *sections, name = key.split(".")
        table = nested
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise FaceparseError(_complaint(error.errors()[0])) from error


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def _read(config: str) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}
    path = shipped.get(config) or Path(config).expanduser()
    try:
        values = _flat(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise FaceparseError(f"--config {config} is neither a file nor one of {', '.join(shipped)}") from None
    except OSError as error:
        raise FaceparseError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FaceparseError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise FaceparseError(f"{path} is not valid TOML: {error}") from error
    return values | _paths(values, path.parent)


def _paths(values: dict[str, Any], folder: Path) -> dict[str, str]:
    named = (key for key in _FILES if isinstance(values.get(key), str | os.PathLike))
    return {key: str(folder / os.path.expanduser(values[key])) for key in named}  # noqa: PTH111


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise FaceparseError(f"--set {text}: write it as KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a string typed without quotes
        return key, value


def _likeness(a: str, b: str) -> float:
    return difflib.SequenceMatcher(None, a.lower(), b.lower()).ratio()


def _nearest_key(key: str, valid: Iterable[str]) -> str:
    """The right name in the wrong section, or in none, is also near."""
    name = key.split(".")[-1]
    return max(valid, key=lambda known: _likeness(key, known) + max(_likeness(name, part) for part in known.split(".")))


def _complaint(error: Any) -> str:
    message = error["msg"].removeprefix("Value error, ")
    message = message[0].lower() + message[1:]
    if isinstance(error["input"], dict):  # a rule about several settings
        return f"bad settings: {message}"
    if error["type"] == "literal_error" and (choices := re.findall("'(.*?)'", error["ctx"]["expected"])):
        message += f"; the nearest is {max(choices, key=lambda choice: _likeness(str(error['input']), choice))!r}"
    return f"bad value {error['input']!r} for {'.'.join(map(str, error['loc']))}: {message}"
