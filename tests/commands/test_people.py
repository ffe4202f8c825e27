"""People, search and corrections, with the shipped models on the two bundled portraits."""

import json
import shutil

import numpy as np
import onnx.parser
import pytest
from PIL import Image

import faceparse
from faceparse.errors import FaceparseError
from faceparse.view.render import render
from faceparse.view.report import report
from faceparse.view.status import status
from tests.archive import plain_read, upload
from tests.clips import SAMPLES, scene

EILEEN, GRACE = SAMPLES / "astronaut.jpg", SAMPLES / "grace_hopper.jpg"


def save(path, *names, **options):
    Image.fromarray(np.hstack([scene(name, **options) for name in names])).save(path)
    return path


@pytest.fixture
def folder(begun, tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "in")


@pytest.fixture
def index(folder, tmp_path):
    faceparse.index(folder, tmp_path / "index", people=True)
    return tmp_path / "index"


def persons(index):
    """By file name, and track or face."""
    rows = plain_read(index, "appearances").to_pylist()
    return {(row["source"].rpartition("/")[2], row["track_id"] or row["face"] or 0): row["person_id"] for row in rows}


def names(index):
    return {row["name"]: row["appearances"] for row in plain_read(index, "people").to_pylist()}


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
@pytest.mark.parametrize("same_pass", [True, False])
def test_two_people_across_a_cut_and_files(begun, request, place, same_pass):
    root = str(request.getfixturevalue(place))
    faceparse.index(
        upload(SAMPLES, f"{root}/in"), index := f"{root}/index", people=same_pass, overrides=["shard_seconds=1"]
    )
    assert bool(faceparse.open_index(index).embeddings.count_rows()) == same_pass
    assert faceparse.people(index).indexed.total() == (0 if same_pass else 3)
    who = persons(index)
    assert who["astronaut.jpg", 0] == who["two_shots.mp4", 0] != who["two_shots.mp4", 1] == who["grace_hopper.jpg", 0]
    assert [(row["files"], row["seconds"]) for row in status(index).most_seen] == [(2, pytest.approx(2))] * 2
    matches = faceparse.search(index, GRACE)
    assert [(match.source.rpartition("/")[2], match.track_id) for match in matches] == [
        (GRACE.name, None),
        ("two_shots.mp4", 1),
    ]
    assert 2 <= matches[1].time_s < 4 and matches[0].similarity > matches[1].similarity > 0.7


def test_look_alikes_in_one_photo_are_two_people(begun, tmp_path):
    faceparse.index(save(tmp_path / "twins.png", "astronaut", "astronaut"), tmp_path / "index", people=True)
    assert len(set(persons(tmp_path / "index").values()) - {None}) == 2


def test_search_asks_which_face_and_says_when_none_is_close(begun, command, tmp_path):
    faceparse.index(GRACE, index := tmp_path / "index")
    with pytest.raises(FaceparseError, match="run `faceparse people`"):
        faceparse.search(index, GRACE)
    faceparse.people(index)
    both = save(tmp_path / "both.png", "astronaut", "grace_hopper")
    with pytest.raises(FaceparseError, match=r"which face.*1 at x 1\d\d.*2 at x 4\d\d"):
        faceparse.search(index, both)
    assert "close enough" in command("search", index, both, "--face", 1).stdout
    (match,) = json.loads(command("search", index, both, "--face", 2, "--json").stdout)
    assert match.keys() >= {"source", "track_id", "time_s", "similarity"}


def test_names_and_ids_survive_new_files_regrouping_reindexing_move_and_merge(index, folder, tmp_path):
    before = persons(index)
    faceparse.name_person(index, before[GRACE.name, 0], "Grace <b>Hopper")
    save(folder / "new.png", "grace_hopper", roll_deg=10), (folder / "two_shots.mp4").touch()
    faceparse.index(folder, index, people=True)
    faceparse.people(index, regroup=True)
    faceparse.move(index, folder, folder.rename(tmp_path / "moved"))
    faceparse.index(save(tmp_path / "more.png", "grace_hopper"), tmp_path / "other", people=True)
    faceparse.merge([tmp_path / "other", index], both := tmp_path / "both")
    faceparse.people(both)
    assert persons(both).items() >= before.items() and names(both) == {"Grace <b>Hopper": 4, None: 2}
    assert "Grace <b>Hopper" in str(status(both)) and faceparse.search(both, GRACE)[0].name == "Grace <b>Hopper"
    report(both, page := tmp_path / "report.html")
    assert "<h3>Grace &lt;b&gt;Hopper</h3>" in page.read_text()


def test_a_join_and_a_removal_survive_regrouping_and_reindexing(index, folder):
    eileen, grace = (persons(index)[photo.name, 0] for photo in (EILEEN, GRACE))
    faceparse.join_people(index, eileen, grace)
    faceparse.remove_appearance(index, folder / "two_shots.mp4", track_id=1)
    for _ in range(2):
        faceparse.people(index, regroup=True)
        assert [key for key, person in persons(index).items() if person != eileen] == [("two_shots.mp4", 1)]
        (folder / "two_shots.mp4").touch()
        faceparse.index(folder, index)


def test_render_shows_who_it_is(index, folder, tmp_path):
    render(index, folder / GRACE.name, tmp_path / "before.png")
    faceparse.name_person(index, persons(index)[GRACE.name, 0], "Grace Hopper")
    render(index, folder / GRACE.name, tmp_path / "after.png")
    assert (tmp_path / "before.png").read_bytes() != (tmp_path / "after.png").read_bytes()


def test_forgetting_leaves_no_vector_and_no_name_in_any_file(index):
    faceparse.name_person(index, persons(index)[GRACE.name, 0], "Grace Hopper")
    vectors = {
        row["source"][-9:]: np.float16(row["vector"]).tobytes() for row in plain_read(index, "embeddings").to_pylist()
    }

    def kept(content):
        return any(content in path.read_bytes() for path in index.rglob("*") if path.is_file())

    assert kept(vectors["opper.jpg"]) and kept(b"Grace Hopper")
    faceparse.forget_person(index, "grace hopper")
    tracks = [row for row in plain_read(index, "embeddings").to_pylist() if row["track_id"] is not None]
    assert {(any(row["vector"]), any(row["outfit"])) for row in tracks} == {(True, True), (False, False)}
    faceparse.people(index, regroup=True)
    assert not kept(vectors["opper.jpg"]) and not kept(b"Grace Hopper") and kept(vectors["onaut.jpg"])
    assert names(index) == {None: 2} and not faceparse.search(index, GRACE)
    faceparse.forget_people(index)
    assert not kept(vectors["onaut.jpg"]) and status(index).people is None and status(index).faces == 102


def test_vectors_of_different_models_are_never_compared(index, tmp_path):
    pixels = "(float[1, 3, 112, 112] rgb) => (float[1, 3, 7, 7] vector)"
    means = "AveragePool <kernel_shape = [16, 16], strides = [16, 16]>"
    graph = f'<ir_version: 8, opset_import: ["": 13]> own {pixels} {{ vector = {means} (rgb) }}'
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "own.onnx")
    own = {"people.model": str(tmp_path / "own.onnx"), "people.channels": "bgr", "people.mean": 128}
    before = set(plain_read(index, "embeddings")["model"].to_pylist())
    with pytest.raises(FaceparseError, match="--refresh"):
        faceparse.people(index, overrides=own)
    with pytest.raises(FaceparseError, match="112 px"):
        faceparse.people(index, overrides={"people.model": str(GRACE)}, refresh=True)
    assert len(faceparse.search(index, GRACE)) == 2
    assert faceparse.people(index, overrides=own, refresh=True).indexed.total() == 3
    (after,) = set(plain_read(index, "embeddings")["model"].to_pylist())
    assert after not in before and faceparse.search(index, GRACE)[0].similarity > 0.97


def test_a_missing_source_costs_only_its_own_embeddings(folder, tmp_path):
    faceparse.index(folder, tmp_path / "index")
    (folder / GRACE.name).unlink()
    assert faceparse.people(tmp_path / "index").files == {"ok": 2, "failed": 1}
    assert len(persons(tmp_path / "index")) == 3
