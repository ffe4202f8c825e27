"""Shards cut anywhere, on clocks of their own, join into the rows of one pass."""

from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from faceparse.index import parts, pieces
from hypothesis import given, settings
from hypothesis import strategies as st

from faceparse.storage.store import Item
from faceparse.tables.layout import Layout
from faceparse.tables.result import Result
from faceparse.vision.faces import FACE

STEP_S, GAP_S = 0.25, 0.5
# Each frame: whether a cut precedes it, and which of three seats hold a face.
FILMS = st.lists(st.tuples(st.sampled_from([False] * 5 + [True]), st.sets(st.integers(0, 2))), min_size=1, max_size=30)


def tracked(film):
    """Each frame's (seat, track) pairs, by the plain rule: the same seat, within the gap, in the same shot."""
    seen, started, frames = {}, 0, []
    for number, (cut, seats) in enumerate(film):
        seen = {} if cut else seen
        for seat in sorted(seats):
            if seat in seen and (number - seen[seat][1]) * STEP_S <= GAP_S:
                seen[seat] = seen[seat][0], number
            else:
                seen[seat], started = (started, number), started + 1
        frames.append([(seat, seen[seat][0]) for seat in sorted(seats)])
    return frames


def joined(folder, film, edges):
    layout, shards = Layout(str(folder)), []
    (folder / "_work").mkdir()
    with pieces.writing_piece(layout, "key") as piece:
        for shard, (start, stop) in enumerate(pairwise(edges)):
            clock = 100.0 * (shard % 3)
            result = Result(Item("v", 1, ""), "video", shard, len(edges) - 1, count=stop - start, start_s=clock)
            result.end_s, result.cut_after = clock + result.count * STEP_S, stop < len(film) and film[stop][0]
            recorder = pieces.Recorder(piece, result)
            for number, seats in enumerate(tracked(film[start:stop])):
                faces = np.zeros(len(seats), FACE)
                for face, (seat, track) in zip(faces, seats, strict=True):
                    face["box"], face["track"] = (100 * seat, start + number, 40, 40), 7 * track + 3
                    face["score"] = (start + number) % 4
                recorder.add(number, clock + number * STEP_S, 0, faces, number > 0 and film[start + number][0], [0] * 5)
            recorder.finish()
            shards.append(result)
        piece.results = shards
    part_id, tables = parts.stage_part(layout, [shards], GAP_S, lambda: None)
    return {table: pq.read_table(layout.staged(table, part_id)).to_pylist() for table in tables}


@settings(derandomize=True, deadline=None, max_examples=80)
@given(film=FILMS, data=st.data())
def test_any_seams_give_the_same_rows(tmp_path_factory, film, data):
    edges = sorted({0, len(film)} | data.draw(st.sets(st.integers(0, len(film)))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "CHUNK_ROWS", 7)
        patch.setattr(parts, "GROUP_ROWS", 20)
        rows = joined(tmp_path_factory.mktemp("index"), film, edges)

    shots = np.cumsum([False, *(cut for cut, _ in film[1:])]).tolist()
    frames = [(row["frame"], row["time_s"], row["shot"]) for row in rows["frames"]]
    assert frames == [(number, number * STEP_S, shot) for number, shot in enumerate(shots)]
    assert [row["first_frame"] for row in rows["shots"]] == [shots.index(shot) for shot in range(shots[-1] + 1)]
    assert rows["files"][0]["duration_s"] == len(film) * STEP_S

    faces = rows.get("faces", [])
    wanted = [(number, seat, track) for number, seats in enumerate(tracked(film)) for seat, track in seats]
    assert [(face["frame"], face["x"] // 100, face["track_id"]) for face in faces] == wanted
    assert len(rows.get("tracks", [])) == len({track for *_, track in wanted})
    for track in rows.get("tracks", []):
        own = [face for face in faces if face["track_id"] == track["track_id"]]
        best = max(own, key=lambda face: face["score"])
        assert (track["first_frame"], track["last_time_s"], track["faces"]) == (
            own[0]["frame"],
            own[-1]["time_s"],
            len(own),
        )
        assert (track["best_frame"], track["best_y"], track["shot"]) == (best["frame"], best["y"], shots[best["frame"]])
