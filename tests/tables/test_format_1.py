"""Release 0.1.0 wrote the indexes in format1/: one finished, one stopped, one killed while it removed rows."""

import itertools
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import faceparse
from faceparse.storage.locations import stat
from faceparse.tables.schemas import DETECTED, SCHEMAS
from faceparse.view.render import render
from faceparse.view.report import report
from faceparse.view.status import status
from tests.archive import KEYS, photo, plain_read, rows, upload
from tests.clips import SAMPLES
from tests.running import survives

FIXTURES = Path(__file__).with_name("format1")
NAMES = "finished", "stopped", "evicting"


def committed(name):
    """Its rows by format 1's rule: those of the files that have a row in `files`."""
    tables = {table: plain_read(FIXTURES / name, table) for table in DETECTED}
    return {name: table.filter(pc.is_in(table["source"], tables["files"]["source"])) for name, table in tables.items()}


def assert_intact(index, name):
    for table, old in committed(name).items():
        new = getattr(faceparse.open_index(index), table).to_table()
        new = new.filter(pc.is_in(new["source"], committed(name)["files"]["source"]))
        assert new.schema == SCHEMAS[table]
        order = [(column, "ascending") for column in KEYS[table]]
        assert new.select(old.schema.names).sort_by(order).to_pylist() == old.sort_by(order).to_pylist()


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_as_it_is(name):
    assert_intact(FIXTURES / name, name)
    assert sum(status(FIXTURES / name).files.values()) == len(committed(name)["files"])


@pytest.mark.parametrize("name", NAMES)
def test_the_nightly_job_migrates_it_even_if_killed_at_each_write(inline, tmp_path, name):
    new, seconds = photo(tmp_path / "new.png"), 1 if name == "stopped" else 30
    for changes in itertools.count():
        index = shutil.copytree(FIXTURES / name, tmp_path / str(changes))
        ended = survives(changes, lambda index=index: inline(new, index, seconds))
        assert_intact(index, name)
        assert inline(new, index, seconds).files == {"ok": 1}
        assert_intact(index, name)
        assert len(rows(index)["faces"]) == len(committed(name)["faces"]) + 1
        assert {path.name for path in (index / "_work").iterdir()} <= {"lock"}
        if ended:
            break
    assert changes > 20


def test_migrating_on_s3_fills_the_columns_that_need_no_pixels(inline, s3, tmp_path):
    inline(photo(tmp_path / "new.png", 0), index := upload(FIXTURES / "finished", f"{s3}/index"), 30)
    assert_intact(index, "finished")
    tables = rows(index)
    assert {(face["face"], face["sharpness"], face["left_eye_open"]) for face in tables["faces"]} == {(0, None, None)}
    assert [row["end_time_s"] for row in tables["tracks"] + tables["shots"]] == pytest.approx([2, 4, 2, 4])
    made_with = faceparse.open_index(index).metadata["made_with"]
    assert {made_with[row["made_with"]]["version"] for row in tables["files"] if "/archive/" in row["source"]} == {
        "0.1.0"
    }


@pytest.fixture
def of_the_samples(tmp_path):
    """The finished index, still in format 1, with the bundled samples as its sources."""
    index = shutil.copytree(FIXTURES / "finished", tmp_path / "index")
    for path in index.glob("*/part-*"):
        table = (old := pq.read_table(path)).to_pylist()
        for row in table:
            row["source"] = row["source"].replace("/archive", str(SAMPLES))
            if "stamp" in row and row["frames"]:
                row["stamp"] = stat(row["source"]).stamp
        pq.write_table(pa.Table.from_pylist(table, old.schema), path)
    return index


def test_every_reading_command_works_and_changes_nothing(begun, of_the_samples, tmp_path):
    before = {path: path.read_bytes() for path in of_the_samples.rglob("*") if path.is_file()}
    render(of_the_samples, SAMPLES / "two_shots.mp4", tmp_path / "out.jpg")
    report(of_the_samples, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("base64,") == 4
    assert "2 markers" in faceparse.export_markers(of_the_samples, tmp_path / "markers.edl")
    assert faceparse.export_crops(of_the_samples, tmp_path / "crops").faces == 4
    assert faceparse.export_clips(of_the_samples, tmp_path / "clips").faces == 2
    assert "5 files" in faceparse.merge([of_the_samples], tmp_path / "merged")
    assert {path: path.read_bytes() for path in of_the_samples.rglob("*") if path.is_file()} == before


def test_people_needs_no_detecting_and_only_refresh_redoes_old_rows(begun, of_the_samples):
    before = plain_read(of_the_samples, "faces")["x"].to_pylist()
    assert "2 people" in str(faceparse.people(of_the_samples))
    assert faceparse.index(SAMPLES, of_the_samples).unchanged["ok"] == 3
    assert plain_read(of_the_samples, "faces")["x"].to_pylist() == before
    assert faceparse.index(SAMPLES, of_the_samples, refresh=True).indexed["ok"] == 3
    assert plain_read(of_the_samples, "faces")["sharpness"].null_count == 0
