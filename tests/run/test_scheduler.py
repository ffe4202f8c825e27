"""No wait is endless or silent, whatever order Ray grants CPUs in."""

import pickle
import random

import pytest
from PIL import Image

import faceparse
from faceparse.errors import FaceparseError
from faceparse.run import scheduler
from faceparse.run.units import Beat
from tests import running
from tests.archive import by_name, photo, squares


@pytest.mark.parametrize("seed", range(12))
def test_an_animation_among_photos_leaves_no_batch_waiting(inline, tmp_path, monkeypatch, seed):
    """Its name says that it is a still, so tasks are under way when actors begin to take the CPUs."""
    chance, content = random.Random(seed), photo(tmp_path / "in/0.png").read_bytes()
    for number in range(60):
        (tmp_path / f"in/{number:02}.png").write_bytes(content)
    first, second = (Image.fromarray(squares((x, 8))) for x in (4, 6))
    first.save(tmp_path / f"in/{chance.randrange(30):02}.gif", save_all=True, append_images=[second])
    monkeypatch.setattr("faceparse.run.plan.BATCH_S", (0.01, 0.02))
    with running.without_ray(chance.choice):
        faceparse.index(tmp_path / "in", tmp_path / "index", workers=2, overrides={"wait_seconds": 5})
    assert [row["status"] for row in by_name(tmp_path / "index").values()] == ["ok"] * 62


def test_a_cluster_with_no_free_cpu_is_named_and_given_up(inline, mixed, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(running.ModelOfRay, "receive", lambda self, wait_s: [("cpus", 0, 2)])
    monkeypatch.setattr("faceparse.run.progress.LOG_EVERY_S", 0.2)
    with pytest.raises(FaceparseError, match="no CPU of the cluster came free in 4 s"):
        inline(mixed, tmp_path, overrides=["wait_seconds=4"], progress=True)
    assert "waiting for a free CPU" in capsys.readouterr().err


def test_workers_that_block_while_loading_end_the_job(inline, mixed, tmp_path, monkeypatch):
    def loading(self, wait_s):
        return [("cpus", 0, 1), *(("news", call[0], pickle.dumps(Beat())) for call in self.queue)]

    monkeypatch.setattr(running.ModelOfRay, "receive", loading)
    monkeypatch.setattr(scheduler, "LOAD_S", 0.1)
    with pytest.raises(FaceparseError, match="hang while they load"):
        inline(mixed, tmp_path)
