"""move, prune, merge and --dry-run."""

import itertools
import shutil

import pytest

import faceparse
from faceparse.errors import FaceparseError
from faceparse.storage.locations import store_for
from tests.archive import by_name, film, photo, rows, upload
from tests.running import survives


@pytest.fixture(params=["tmp_path", "s3"])
def root(request):
    return f"{request.getfixturevalue(request.param)}/root"


@pytest.fixture
def folder(mixed, tmp_path):
    return shutil.copytree(mixed, tmp_path / "in")


def test_move_follows_a_copy_whose_times_have_changed(inline, folder, root, tmp_path):
    inline(folder, f"{root}/index")
    faceparse.move(f"{root}/index", folder, upload(folder, f"{root}/new place"))
    assert not inline(f"{root}/new place", f"{root}/index").indexed
    inline(f"{root}/new place", tmp_path / "clean")
    assert rows(f"{root}/index") == rows(tmp_path / "clean")


def test_move_takes_whole_names_and_leaves_a_changed_file_to_be_redone(inline, tmp_path):
    inline([photo(tmp_path / name) for name in ("a/1.png", "a/2.png", "ab/3.png")], index := tmp_path / "index")
    with pytest.raises(FaceparseError, match="nothing was changed"):
        faceparse.move(index, tmp_path / "a", tmp_path / "ab")
    photo((tmp_path / "a").rename(tmp_path / "b") / "2.png", faces=4)
    assert "1 of them" in faceparse.move(index, f"{tmp_path}/a/", tmp_path / "b")
    inline([tmp_path / "b", tmp_path / "ab"], index)
    assert inline.begun == ["2.png"] and len(rows(index)["faces"]) == 6


def test_prune_drops_deleted_files_and_a_typo(inline, mixed, root, tmp_path):
    folder, index = upload(mixed, f"{root}/in"), f"{root}/index"
    (tmp_path / "list").write_text(f"{folder}\n{folder}/photos/typo.png")
    inline(f"@{tmp_path}/list", index)
    store_for(root).delete([f"{folder}/long.mp4", f"{folder}/photos/1.png"])
    assert "Dropped 3" in faceparse.prune(index)
    inline(folder, tmp_path / "clean")
    assert rows(index) == rows(tmp_path / "clean")


@pytest.mark.parametrize("gone", ["mnt", "mnt/disk", "mnt/disk/photos"])
def test_prune_refuses_an_unmounted_disk(inline, tmp_path, gone):
    inline([photo(tmp_path / "mnt/disk/photos/2020/a.png").parents[1], photo(tmp_path / "b.png")], tmp_path / "index")
    shutil.rmtree(tmp_path / gone), (tmp_path / gone).mkdir()
    with pytest.raises(FaceparseError, match="not mounted"):
        faceparse.prune(tmp_path / "index")
    assert len(by_name(tmp_path / "index")) == 2
    faceparse.prune(tmp_path / "index", force=True)
    assert list(by_name(tmp_path / "index")) == ["b.png"]


def test_prune_takes_a_deleted_subfolder_for_deleted(inline, folder, tmp_path):
    inline(folder, tmp_path / "index")
    shutil.rmtree(folder / "photos")
    assert "Dropped 7" in faceparse.prune(tmp_path / "index")


def test_merge_has_each_file_once_and_its_newest_rows(inline, folder, root, tmp_path):
    inline(folder / "photos", tmp_path / "a")
    photo(folder / "photos/1.png", faces=4)
    inline(folder, f"{root}/b", exclude="2.png")
    for _ in range(2):
        faceparse.merge([tmp_path / "a", f"{root}/b"], f"{root}/both")
    inline(folder, tmp_path / "clean")
    assert rows(f"{root}/both") == rows(tmp_path / "clean")
    assert not inline(folder, f"{root}/both").indexed


def test_merge_refuses_different_settings(inline, tmp_path):
    inline(photo(tmp_path / "a.png"), tmp_path / "a"), inline(photo(tmp_path / "b.png"), tmp_path / "b", 7)
    with pytest.raises(FaceparseError, match=r"different settings.*shard_seconds"):
        faceparse.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "both")
    assert not (tmp_path / "both").exists()


@pytest.mark.parametrize("name", ["move", "prune", "merge"])
def test_a_kill_at_any_write_leaves_the_old_index_or_the_new(inline, tmp_path, name):
    folder = photo(tmp_path / "in/a.png").parent
    (
        film(folder / "v.mp4", 12),
        inline(folder, tmp_path / "before"),
        inline(film(tmp_path / "w.mp4", 9), tmp_path / "other"),
    )
    shutil.copytree(folder, tmp_path / "new"), (folder / "v.mp4").unlink()
    run = {
        "move": lambda index: faceparse.move(index, folder, tmp_path / "new"),
        "prune": faceparse.prune,
        "merge": lambda index: faceparse.merge([tmp_path / "other"], index),
    }[name]

    def state(index):
        opened = faceparse.open_index(index)
        return [
            sorted(getattr(opened, table).to_table()["source"].to_pylist()) for table in ("files", "faces", "tracks")
        ]

    run(shutil.copytree(tmp_path / "before", tmp_path / "after"))
    before, after = state(tmp_path / "before"), state(tmp_path / "after")
    for changes in itertools.count():
        index = shutil.copytree(tmp_path / "before", tmp_path / str(changes))
        ended = survives(changes, lambda index=index: run(index))
        assert state(index) in (before, after)
        run(index) if state(index) == before else inline([], index)
        assert rows(index) == rows(tmp_path / "after")
        if ended:
            break
    assert before != after and changes > 8


def test_a_dry_run_writes_nothing_and_counts_right(inline, folder, tmp_path):
    found = faceparse.estimate(folder, tmp_path / "index", overrides=["shard_seconds=1"])
    assert not (tmp_path / "index").exists()
    summary = inline(folder, tmp_path / "index")
    assert (found.new, found.frames, found.faces) == (10, summary.frames, summary.faces)
    photo(folder / "photos/1.png", faces=4), photo(folder / "new.png")
    found = faceparse.estimate(folder, tmp_path / "index", overrides=["shard_seconds=1"])
    assert (found.new, found.redone, found.unchanged, found.faces) == (1, 1, 9, 5)
