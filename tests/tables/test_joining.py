"""Shards cut anywhere, on clocks of their own, join into the rows of one pass."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceparse.storage.store import Item
from faceparse.tables.extents import Tally
from faceparse.tables.join import Join
from faceparse.tables.result import Result
from faceparse.vision import cutter
from faceparse.vision.faces import FACE, blank_faces
from faceparse.vision.frames import FRAME, THUMBNAIL, Chunk, Parsed
from faceparse.vision.records import concatenate
from faceparse.vision.stopwatch import Stopwatch

STEP_S, GAP = 0.25, 2
# Each frame: whether a cut precedes it, and which of three seats hold a face.
FILMS = st.lists(st.tuples(st.sampled_from([False] * 5 + [True]), st.sets(st.integers(0, 2))), min_size=1, max_size=40)


def tracked(film):
    """Each frame's (seat, track) pairs, by the plain rule: the same seat, within the gap, in the same shot."""
    seen, started, frames = {}, 0, []
    for number, (cut, seats) in enumerate(film):
        seen = {} if cut else seen
        for seat in sorted(seats):
            if seat in seen and number - seen[seat][1] <= GAP:
                seen[seat] = seen[seat][0], number
            else:
                seen[seat], started = (started, number), started + 1
        frames.append([(seat, seen[seat][0]) for seat in sorted(seats)])
    return frames


def shard(film, start, stop, clock):
    """Its chunks and its handovers, from a tracker that follows faces through cuts."""
    parsed = []
    for n, seats in enumerate(tracked([(False, seats) for _, seats in film[start : stop + GAP]])):
        faces = blank_faces(len(seats))
        for face, (seat, track) in zip(faces, seats, strict=True):
            face["box"], face["track"], face["score"] = (100 * seat, start + n, 40, 40), 7 * track + 3, (start + n) % 4
        thumbnail = bytes(THUMBNAIL.itemsize)
        parsed.append(Parsed(faces, Stopwatch(), n, clock + n * STEP_S, 0, film[start + n][0], thumbnail))
    own, beyond = parsed[: stop - start], Chunk.of(parsed[stop - start :]).faces
    chunks = [Chunk.of(own[at : at + 3]) for at in range(0, len(own), 3)]
    return chunks, beyond[np.isin(beyond["track"], Chunk.of(own).faces["track"])]


def joined(film, edges):
    join = Join()

    def chunks():
        for number, (start, stop) in enumerate(pairwise(edges)):
            clock, count = 100.0 * (number % 3), stop - start
            result = Result(Item("v", 1, ""), count=count, start_s=clock, end_s=clock + count * STEP_S)
            yield from join.renumbered(result, *shard(film, start, stop, clock))

    def cuts(frames, _):
        return [cutter.Change(at, at, at) for at in np.flatnonzero(frames["abrupt"]).tolist()]

    with pytest.MonkeyPatch.context() as patch:
        for name, value in ("BLOCK", 6), ("CONTEXT", 5), ("LONGEST_HALF", 1):
            patch.setattr(cutter, name, value)
        return list(cutter.cut(chunks(), cuts, lambda: join.duration_s))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(film=FILMS, data=st.data())
def test_any_seams_give_the_same_rows(film, data):
    chunks, tally = joined(film, sorted({0, len(film)} | data.draw(st.sets(st.integers(0, len(film)))))), Tally()
    for chunk in chunks:
        tally.add(chunk)
    frames, faces = concatenate((one.frames for one in chunks), FRAME), concatenate((one.faces for one in chunks), FACE)

    shots = np.cumsum([False, *(cut for cut, _ in film[1:])]).tolist()
    wanted = [(n, n * STEP_S, (n + 1) * STEP_S, shot) for n, shot in enumerate(shots)]
    assert frames[["frame", "time_s", "end_s", "shot"]].tolist() == wanted
    assert tally.shots()["first_frame"].tolist() == [shots.index(shot) for shot in range(shots[-1] + 1)]

    wanted = [(number, seat, track) for number, seats in enumerate(tracked(film)) for seat, track in seats]
    assert list(zip(faces["frame"], faces["box"][:, 0] // 100, faces["track"], strict=True)) == wanted
    assert len(tally.tracks()) == len({track for *_, track in wanted})
    for track in tally.tracks():
        own = faces[faces["track"] == track["track_id"]]
        best = own[own["score"].argmax()]
        assert track[["first_frame", "end_time_s", "faces"]].item() == (
            own["frame"][0],
            own["time_s"][-1] + STEP_S,
            len(own),
        )
        assert track[["best_frame", "shot"]].item() == (best["frame"], shots[best["frame"]])


@pytest.mark.parametrize("rate", [12, 25, 60])
def test_mouth_motion_is_travel_a_second_at_any_frame_rate(rate):
    parsed = []
    for n in range(4 * rate):
        faces = blank_faces(3)
        faces["track"], faces["openness"][:, 2] = range(3), (0.2 + 0.2 * np.sin(2 * np.pi * n / rate), 0.5, np.nan)
        parsed.append(Parsed(faces, Stopwatch(), n, n / rate))
    (chunk := Chunk.of(parsed)).frames["end_s"] = (np.arange(4 * rate) + 1) / rate
    (tally := Tally()).add(chunk)
    assert tally.tracks()["mouth_motion"].tolist() == pytest.approx([0.8, 0, np.nan], abs=0.04, nan_ok=True)
