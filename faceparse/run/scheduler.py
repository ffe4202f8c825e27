"""Keep Ray's workers busy with the plan's units, and own the deadlines and retries.

Stills run as stateless tasks. From the first video on, the work goes to actors, which take the stills too: a second
set of processes would load the models again and fight the actors for the cores.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from faceparse.errors import FaceparseError
from faceparse.index.store import cause
from faceparse.run import workers
from faceparse.run.plan import Plan
from faceparse.run.units import Beat, Context, Merge, Outcome, Unit

POLL_S = 0.25
LOAD_S = 900.0  # deadline for loading the models, which may mean compiling them
IDLE_S = 30.0  # then an actor on a cluster is let go, and its node with it
NEARLY_DONE = 0.7  # a unit this far on gets the next one queued behind it
FAILED_STARTS = 20
CHECK_S = 60.0

_task = ray.remote(num_cpus=1, max_retries=0)(workers.run_stateless)
_check = ray.remote(num_cpus=0, max_retries=0)(workers.check_shared)
_Actor: Any = ray.remote(num_cpus=1)(workers.Worker)


@dataclass(eq=False)
class _Call:
    unit: Unit
    stream: Any
    slot: "_Slot"
    beat: Beat | None = None
    alive_at: float = 0.0

    @property
    def nearly_done(self) -> bool:
        return self.beat is not None and self.beat.cost_s > NEARLY_DONE * self.unit.cost_s


@dataclass(eq=False)
class _Slot:
    """One core: an actor and its calls in order, or one task."""

    actor: Any = None
    calls: list[_Call] = field(default_factory=list)
    idle_at: float = field(default_factory=time.monotonic)


def _fatal(error: RayTaskError) -> FaceparseError:
    """A file's own faults come back as results, so what a worker raises is the job's."""
    return (
        error.cause
        if isinstance(error.cause, FaceparseError)
        else FaceparseError(f"a worker failed: {cause(error.cause)}")
    )


def check_nodes(context: Context, source: str | None) -> None:
    """Before any work, see that every node shares the index and `source`. Nodes that join later check themselves."""
    checks = [
        _check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(
            context, source
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    for check in ray.wait(checks, num_returns=len(checks), timeout=CHECK_S)[0] if checks else ():
        try:
            ray.get(check)
        except RayTaskError as error:
            raise _fatal(error) from None
        except RayError:  # the node has gone
            continue


class Scheduler:
    def __init__(
        self, context: Context, plan: Plan, publish: Callable[[Merge, Outcome], None], most: int | None, elastic: bool
    ) -> None:
        """On an `elastic` cluster, more is asked for than there is room for, which is what makes an autoscaler grow."""
        self._context, self._stall_s = ray.put(context), context.settings.stall_seconds
        self._plan, self._publish, self._most, self._elastic = plan, publish, most or math.inf, elastic
        self._calls: dict[Any, _Call] = {}  # by stream
        self._actors: list[_Slot] = []
        self._loading: dict[Any, _Slot] = {}  # by the reference that `load` returns
        self._cpus, self._counted_at = 0, -math.inf
        self._failed_starts = self._most_cpus = 0

    @property
    def running(self) -> list[Beat]:
        return [call.beat for call in self._calls.values() if call.beat]

    @property
    def idle(self) -> bool:
        return not self._calls

    def step(self) -> None:
        """Hand out work, and wait a moment for news."""
        if time.monotonic() - self._counted_at > 2 and (self._elastic or not self._cpus):
            self._cpus, self._counted_at = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
            self._most_cpus = max(self._most_cpus, self._cpus)
        room = int(min(2 * self._cpus + 4 if self._elastic else self._cpus, self._most))
        if self._plan.has_video:
            self._staff(room)
            self._feed_actors()
        else:
            ahead = 0 if self._elastic else sum(call.nearly_done for call in self._calls.values())
            while len(self._calls) < room + ahead and self._submit(_Slot()):
                pass
        if awaited := [*self._calls, *self._loading]:
            if ray.wait(awaited, timeout=POLL_S)[0]:
                for ready in ray.wait(awaited, num_returns=len(awaited), timeout=0)[0]:
                    self._receive(ready)
        else:
            time.sleep(POLL_S / 5)
        self._end_stalled()

    def _staff(self, room: int) -> None:
        backlog = self._plan.backlog
        busy = sum(bool(slot.calls) for slot in self._actors)
        wanted = min(room, busy + backlog + 1) if backlog else 0
        for _ in range(wanted - len(self._actors) - len(self._loading)):
            slot = _Slot(_Actor.remote())
            self._loading[slot.actor.load.remote(self._context)] = slot
        if self._elastic and not backlog:
            for slot in [*self._actors, *self._loading.values()]:
                if not slot.calls and time.monotonic() - slot.idle_at > IDLE_S:
                    self._dismiss(slot)

    def _feed_actors(self) -> None:
        for slot in self._actors:
            if not slot.calls and not self._submit(slot):
                return
        for slot in self._actors:
            if len(slot.calls) == 1 and slot.calls[0].nearly_done and self._plan.backlog > 2 * len(self._actors):
                self._submit(slot)

    def _submit(self, slot: _Slot) -> bool:
        cores = max(int(min(self._cpus, self._most)), 1)
        if (unit := self._plan.take(cores)) is None:
            return False
        beat_s = min(max(0.25, cores / 100), self._stall_s / 4)  # the driver hears about 100 beats a second at most
        stream = slot.actor.run.remote(unit, beat_s) if slot.actor else _task.remote(self._context, unit, beat_s)
        self._calls[stream] = call = _Call(unit, stream, slot, alive_at=time.monotonic())
        slot.calls.append(call)
        return True

    def _receive(self, ready: Any) -> None:
        call = self._calls.get(ready)
        slot = call.slot if call else self._loading.get(ready)
        if slot is None:  # queued on an actor that has just been given up
            return
        try:
            news = ray.get(next(ready) if call else ready)
        except RayTaskError as error:
            raise _fatal(error) from None
        except (RayError, StopIteration) as error:
            self._lose(slot, False, f"the worker died on this file ({type(error).__name__})")
            return
        if call is None:
            self._actors.append(self._loading.pop(ready))
            slot.idle_at = time.monotonic()
        elif isinstance(news, Beat):
            if call.beat is None or news.ticks != call.beat.ticks:
                call.alive_at = time.monotonic()
            call.beat = news
            self._failed_starts *= not news.ticks
        else:
            del self._calls[ready]
            slot.calls.remove(call)
            slot.idle_at = time.monotonic()
            if isinstance(call.unit, Merge):
                self._publish(call.unit, news)
            else:
                self._plan.complete(call.unit, news)

    def _end_stalled(self) -> None:
        now = time.monotonic()
        for call in list(self._calls.values()):
            if call.slot.calls[:1] != [call] or not (call.beat or call.slot.actor):  # still queued
                continue
            allowed = self._stall_s if call.beat and call.beat.ticks else max(self._stall_s, LOAD_S)
            if now - max(call.alive_at, call.slot.idle_at) > allowed:
                self._lose(call.slot, True, f"the worker hung on this file: no progress in {self._stall_s:g} s")

    def _lose(self, slot: _Slot, stalled: bool, why: str) -> None:
        """Only a unit that had begun takes the blame."""
        calls = self._dismiss(slot)
        begun = [call for call in calls if call.beat and call.beat.ticks]
        for call in calls:
            if call in begun:
                self._plan.lose(call.unit, stalled, why)
            else:
                self._plan.put_back(call.unit)
        self._failed_starts += not begun
        if self._failed_starts > FAILED_STARTS + 2 * self._most_cpus:
            raise FaceparseError("the workers keep dying before they begin: check their memory, and Ray's logs")

    def _dismiss(self, slot: _Slot) -> list[_Call]:
        if slot.actor:
            ray.kill(slot.actor)
            self._actors = [other for other in self._actors if other is not slot]
            self._loading = {ref: other for ref, other in self._loading.items() if other is not slot}
        calls, slot.calls = slot.calls, []
        for call in calls:
            del self._calls[call.stream]
            if not slot.actor:
                ray.cancel(call.stream, force=True)
        return calls

    def close(self) -> None:
        for slot in {*self._actors, *self._loading.values(), *(call.slot for call in self._calls.values())}:
            self._dismiss(slot)
