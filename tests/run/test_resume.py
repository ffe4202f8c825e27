"""The job stopped before every single change that it makes to storage."""

import errno
import itertools
import shutil

import pytest

from faceparse.errors import FaceparseError
from faceparse.tables import pieces
from faceparse.tables.index import open_index
from tests.archive import KEYS, film, photo, rows
from tests.running import survives


@pytest.mark.parametrize("start", ["new", "changed", "overwrite"])
def test_a_rerun_equals_a_clean_run(inline, tmp_path, start):
    folder, before, index = tmp_path / "in", tmp_path / "before", tmp_path / "index"
    photo(folder / "a.png"), photo(folder / "b.png"), film(folder / "v.mp4", 50), before.mkdir()
    if start != "new":
        inline(folder, before, shard_seconds=9 if start == "overwrite" else 1)
        photo(folder / "a.png", faces=3), film(folder / "v.mp4", 40)
    inline(folder, tmp_path / "clean")
    clean = rows(tmp_path / "clean")
    for changes in itertools.count():
        shutil.copytree(before, index)
        ended = survives(changes, lambda: inline(folder, index, overwrite=start == "overwrite"))
        if (index / "files").exists():
            rows(index)  # readable, and nothing doubled
            opened = open_index(index)
            assert opened.faces.count_rows() == sum(opened.files.to_table()["faces"].to_pylist())
        inline(folder, index, overwrite=start == "overwrite" and not ended)
        assert rows(index) == clean, changes
        assert {path.name for path in index.iterdir()} == {*KEYS, "faceparse.json", "_work"}
        assert {path.name for path in (index / "_work").iterdir()} <= {"lock"}
        shutil.rmtree(index)
        if ended:
            break
    assert changes > 20


def test_finished_shards_and_batches_are_not_done_again(inline, mixed, tmp_path):
    inline(mixed, tmp_path / "clean")
    everything = inline.begun
    for changes in itertools.count():
        shutil.rmtree(tmp_path / "index", ignore_errors=True)
        survives(changes, lambda: inline(mixed, tmp_path / "index"))
        if "long.mp4#1" in inline.begun:
            break
    first = inline.begun
    inline(mixed, tmp_path / "index")
    assert sorted(first + inline.begun) == sorted([*everything, "long.mp4"])  # which is planned twice
    assert rows(tmp_path / "index") == rows(tmp_path / "clean")


def test_a_damaged_piece_is_made_again(inline, mixed, tmp_path):
    inline(mixed, tmp_path / "clean")
    for changes in range(100):
        survives(changes, lambda: inline(mixed, tmp_path / "index"))
        if len(left := list((tmp_path / "index/_work").glob("piece-*"))) > 1:
            break
    assert len(left) > 1
    for size, piece in enumerate(left):
        piece.write_bytes(piece.read_bytes()[: size * 50])
    inline(mixed, tmp_path / "index")
    assert rows(tmp_path / "index") == rows(tmp_path / "clean")


@pytest.mark.parametrize("writes", [0, 3, 9])
def test_a_full_disk_stops_the_job_and_fails_no_file(inline, mixed, tmp_path, monkeypatch, writes):
    count, create = itertools.count(), pieces.PieceWriter.__init__

    class Filling:
        def __init__(self, file):
            self.file, self.tell = file, file.tell

        def writelines(self, blocks):
            if next(count) == writes:
                raise OSError(errno.ENOSPC, "No space left on device")
            self.file.writelines(blocks)

    with (
        monkeypatch.context() as patch,
        pytest.raises(FaceparseError, match=r"cannot write to .* No space left"),
    ):
        patch.setattr(pieces.PieceWriter, "__init__", lambda self, layout, file: create(self, layout, Filling(file)))
        inline(mixed, tmp_path / "index")
    inline(mixed, tmp_path / "index"), inline(mixed, tmp_path / "clean")
    assert rows(tmp_path / "index") == rows(tmp_path / "clean")
