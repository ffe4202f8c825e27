"""Keep Ray's workers busy with the plan's units, and own the deadlines and retries.

Stills run as stateless tasks. From the first video on, the work goes to actors, which take the stills too: a second
set of processes would load the models again and fight the actors for the cores.
"""

import itertools
import math
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from faceparse.errors import FaceparseError, UnexpectedError
from faceparse.run.link import Link
from faceparse.run.plan import Plan
from faceparse.run.units import Beat, Fault, Merge, Outcome, Unit
from faceparse.settings import Settings

POLL_S = 0.25
LOAD_S = 600.0  # deadline for loading the models, which may mean compiling them
IDLE_S = 30.0  # then an actor on a cluster is let go, and its node with it
NEARLY_DONE = 0.7  # a unit this far on gets the next one queued behind it
FAILED_STARTS = 20
HUNG_STARTS = 3


@dataclass(eq=False)
class _Call:
    number: int
    unit: Unit | None  # None only loads the models
    slot: "_Slot"
    beat: Beat | None = None  # None until it has a CPU
    alive_at: float = field(default_factory=time.monotonic)

    @property
    def nearly_done(self) -> bool:
        return bool(self.beat and self.unit and self.beat.cost_s > NEARLY_DONE * self.unit.cost_s)


@dataclass(eq=False)
class _Slot:
    """One core: an actor and its calls in order, or one task."""

    actor: int | None = None
    ready: bool = False  # the actor has loaded the models
    calls: list[_Call] = field(default_factory=list)
    idle_at: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(
        self,
        link: Link,
        plan: Plan,
        merged: Callable[[Merge, Outcome], None],
        limits: Settings,
        most: int | None,
        elastic: bool,
    ) -> None:
        """On an `elastic` cluster, more is asked for than there is room for, which is what makes an autoscaler grow."""
        self._link, self._plan, self._merged, self._limits = link, plan, merged, limits
        self._most, self._elastic = most or math.inf, elastic
        self._numbers = itertools.count()
        self._calls: dict[int, _Call] = {}
        self._actors: list[_Slot] = []
        self._cpus: int | None = None  # until Ray has answered
        self._failed_starts = self._hung_starts = self._most_cpus = 0
        self._served_at = time.monotonic()  # when no work was waiting with none running

    @property
    def running(self) -> list[Beat]:
        return [call.beat for call in list(self._calls.values()) if call.beat and call.unit]

    @property
    def idle(self) -> bool:
        return not any(call.unit for call in self._calls.values())

    @property
    def waiting_for(self) -> str | None:
        beats = [call.beat for call in list(self._calls.values()) if call.beat]
        if self._cpus is None:
            return "Ray to start"
        if any(beat.outage for beat in beats):
            return "the storage to answer"
        if time.monotonic() - self._served_at > 3:
            return "a free CPU"
        return "the models to load" if beats and not any(beat.ticks for beat in beats) else None

    def step(self) -> None:
        """Hand out work, and wait a moment for news."""
        if self._cpus is not None:
            room = int(min(2 * self._cpus + 4 if self._elastic else self._cpus, self._most))
            if self._plan.has_video:
                self._staff(room)
                self._feed_actors()
            else:
                ahead = 0 if self._elastic else sum(call.nearly_done for call in self._calls.values())
                while len(self._calls) < room + ahead and self._feed(_Slot()):
                    pass
        for kind, number, content in self._link.receive(POLL_S if self._calls else POLL_S / 10):
            if kind == "cpus":
                self._cpus, self._most_cpus = content, max(self._most_cpus, content)
            elif call := self._calls.get(number):  # or else it has been given up
                if kind == "lost":
                    self._lose(call.slot, False, f"the worker died on this file ({content})")
                else:
                    self._receive(call, pickle.loads(content))
        self._end_stalled()

    def _staff(self, room: int) -> None:
        for call in list(self._calls.values()):
            if call.slot.actor is None and not call.beat and call.unit:  # actors could take every CPU before it has one
                self._dismiss(call.slot)
                self._plan.put_back(call.unit)
        backlog = self._plan.backlog
        busy = sum(bool(slot.calls) and slot.ready for slot in self._actors)
        for _ in range((min(room, busy + backlog + 1) if backlog else 0) - len(self._actors)):
            self._actors.append(slot := _Slot(next(self._numbers)))
            self._submit(slot, None)
        if self._elastic and not backlog:
            for slot in list(self._actors):
                if not any(call.unit for call in slot.calls) and time.monotonic() - slot.idle_at > IDLE_S:
                    self._dismiss(slot)

    def _feed_actors(self) -> None:
        for slot in self._actors:
            if not slot.calls and not self._feed(slot):
                return
        for slot in self._actors:
            if len(slot.calls) == 1 and slot.calls[0].nearly_done and self._plan.backlog > 2 * len(self._actors):
                self._feed(slot)

    @property
    def _cores(self) -> int:
        return max(int(min(self._cpus or 0, self._most)), 1)

    def _feed(self, slot: _Slot) -> bool:
        if unit := self._plan.take(self._cores):
            self._submit(slot, unit)
        return unit is not None

    def _submit(self, slot: _Slot, unit: Unit | None) -> None:
        beat_s = min(max(0.25, self._cores / 100), self._limits.stall_seconds / 4)  # about 100 beats a second at most
        slot.calls.append(call := _Call(next(self._numbers), unit, slot))
        self._calls[call.number] = call
        self._link.send("submit", call.number, slot.actor, pickle.dumps(unit), beat_s)

    def _receive(self, call: _Call, news: Beat | Outcome | Fault) -> None:
        if isinstance(news, Fault):
            raise UnexpectedError(*news) if news.traceback else FaceparseError(news.message)
        if isinstance(news, Beat):
            if call.beat is None or news.ticks != call.beat.ticks or news.outage:
                call.alive_at = time.monotonic()
            call.beat = news
            if news.ticks:
                self._failed_starts = self._hung_starts = 0
            return
        del self._calls[call.number]
        call.slot.calls.remove(call)
        call.slot.ready, call.slot.idle_at = True, time.monotonic()
        if isinstance(call.unit, Merge):
            self._merged(call.unit, news)
        elif call.unit:
            self._plan.complete(call.unit, news)

    def _end_stalled(self) -> None:
        now, stall_s = time.monotonic(), self._limits.stall_seconds
        if (
            self._cpus is None
            or any(call.beat for call in self._calls.values())
            or (self.idle and not self._plan.backlog)
        ):
            self._served_at = now
        elif now - self._served_at > self._limits.wait_seconds:
            raise FaceparseError(f"no CPU of the cluster came free in {self._limits.wait_seconds:g} s (`wait_seconds`)")
        for call in list(self._calls.values()):
            if call.slot.calls[:1] != [call] or not (call.beat or call.slot.ready):  # queued, or without a CPU
                continue
            allowed = stall_s if call.beat and call.beat.ticks else LOAD_S
            if now - max(call.alive_at, call.slot.idle_at) > allowed:
                self._lose(call.slot, True, f"the worker hung on this file: no progress in {stall_s:g} s")

    def _lose(self, slot: _Slot, stalled: bool, why: str) -> None:
        """Only a unit that had begun takes the blame."""
        blamed = False
        for call in self._dismiss(slot):
            if call.unit and call.beat and call.beat.ticks:
                self._plan.lose(call.unit, stalled, why)
                blamed = True
            elif call.unit:
                self._plan.put_back(call.unit)
        self._failed_starts += not blamed
        self._hung_starts += stalled and not blamed
        if self._hung_starts >= max(HUNG_STARTS, self._most_cpus):
            raise FaceparseError(f"the workers hang while they load the models: none was ready in {LOAD_S:g} s")
        if self._failed_starts > FAILED_STARTS + 2 * self._most_cpus:
            raise FaceparseError("the workers keep dying before they begin: check their memory")

    def _dismiss(self, slot: _Slot) -> list[_Call]:
        calls, slot.calls = slot.calls, []
        self._actors = [other for other in self._actors if other is not slot]
        self._link.send("dismiss", slot.actor, [self._calls.pop(call.number).number for call in calls])
        return calls

    def close(self) -> None:
        """A local Ray is about to end, and takes its workers with it."""
        for slot in {*self._actors, *(call.slot for call in self._calls.values())} if self._elastic else ():
            self._dismiss(slot)
