"""Whatever order units end in, and whichever are lost, each file reaches one part, once and whole."""

from hypothesis import given, settings
from hypothesis import strategies as st

from faceparse.run.plan import BATCH_S, Plan
from faceparse.run.units import Batch, Merge, Outcome, Shard
from faceparse.storage.store import Item
from faceparse.tables.result import Result, verdict

FILES = st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 4), st.booleans()), max_size=40)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(FILES, st.integers(1, 6), st.randoms(use_true_random=False))
def test_each_file_is_merged_once(files, workers, chance):
    items = {Item(f"{n}.jpg", size, ""): (shards, deadly) for n, (size, shards, deadly) in enumerate(files)}
    plan, running, merged = Plan(lambda _: True), [], []
    plan.add(items)
    plan.listed = True
    while not plan.empty or running:
        while len(running) < workers and (unit := plan.take(workers)):
            running.append(unit)
        unit = running.pop(chance.randrange(len(running)))
        if isinstance(unit, Merge):
            merged += unit.files
        elif isinstance(unit, Shard):
            plan.complete(unit, Outcome([Result(unit.item, "video", unit.number, unit.of, count=1)]))
        elif any(items[item][1] for item in unit.items):
            plan.lose(unit, chance.random() < 0.5, "died")
        else:
            whole = [Result(item, "image", count=1) for item in unit.items if items[item][0] == 1]
            long = [(item, items[item][0]) for item in unit.items if items[item][0] > 1]
            plan.complete(unit, Outcome(whole, [[Shard(item, b"", n, of, 1) for n in range(of)] for item, of in long]))
    assert sorted(shards[0].item for shards in merged) == sorted(items)
    for shards in merged:
        count, deadly = items[shards[0].item]
        assert verdict(shards)[0] == ("failed" if deadly else "ok")
        assert [shard.shard for shard in shards] == list(range(1 if deadly else count))


def test_batches_shrink_towards_the_end():
    plan = Plan(lambda _: True)
    plan.add(Item(f"{number}.jpg", 100_000, "") for number in range(10_000))
    batches = list(iter(lambda: plan.take(2), None))
    assert all(isinstance(batch, Batch) for batch in batches) and len(batches) < 60
    assert batches[0].cost_s > 2 and max(batch.cost_s for batch in batches[-3:]) <= BATCH_S[0]


def test_the_shards_after_a_lost_one_are_not_tried():
    plan, item = Plan(lambda _: True), Item("v.mp4", 1, "")
    plan.add([item])
    plan.listed = True
    plan.complete(plan.take(1), Outcome(splits=[[Shard(item, b"", number, 50, 1) for number in range(50)]]))
    tried = []
    while isinstance(unit := plan.take(1), Shard):
        tried.append(unit.number)
        plan.lose(unit, True, "hung")
    assert tried == [0, 0] and verdict(unit.files[0]) == ("failed", "hung") and plan.empty
