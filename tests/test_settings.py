"""Settings from names, files and --set."""

import pytest

from faceparse.errors import FaceparseError
from faceparse.settings import CONFIGS, Settings, load_settings


def test_set_wins_over_the_file_which_wins_over_the_defaults(tmp_path):
    text = 'shard_seconds = 5\r\nmodel = "m.mat"\r\n[faces]\r\nmin_height_px = 40\r\nmin_height_share = 0.2\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    settings = load_settings(tmp_path / "mine.toml", ["faces.min_height_px = 30", "proposer.kind=viola-jones"])
    assert (settings.shard_seconds, settings.faces.min_height_px, settings.faces.min_height_share) == (5, 30, 0.2)
    assert (settings.proposer.kind, settings.tracking) == ("viola-jones", Settings().tracking)
    assert settings.model == str(tmp_path / "m.mat")
    assert load_settings(overrides={"faces": {"min_height_px": 30}}).faces.min_height_px == 30


def test_the_shipped_configurations_load_by_name():
    loaded = {path.stem: load_settings(path.stem) for path in CONFIGS.glob("*.toml")}
    assert set(loaded) == {"blur", "default", "survey", "paper", "exhaustive"}
    assert loaded["default"] == Settings() != loaded["survey"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("shard_secs=3", "unknown setting 'shard_secs'; the nearest is 'shard_seconds'"),
        ("min_height_px=30", "the nearest is 'faces.min_height_px'"),
        ("faces=3", "the nearest is 'faces."),
        ("shard_seconds=0", "bad value 0 for shard_seconds: .* 0.1"),
        ("shard_seconds=1,5", "bad value '1,5' for shard_seconds"),
        ("shard_seconds=nan", "shard_seconds"),
        ("shard_seconds=true", "shard_seconds: input should be a number"),
        ("proposer.kind=viola", "proposer.kind: .* the nearest is 'viola-jones'"),
        ("proposer.kind=none", "bad settings: proposer.kind"),
        ("shard_seconds", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(FaceparseError, match=message):
        load_settings(overrides=[assignment])


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "one of blur, default, "), (b"shard_seconds: 5", "line 1"), ("a = 1".encode("utf-16"), "save it as UTF-8")],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(FaceparseError, match=rf"mine\.toml.*{message}"):
        load_settings(tmp_path / "mine.toml")
