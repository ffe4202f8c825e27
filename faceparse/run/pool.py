"""Ray's tasks and actors, driven by messages. Only Ray's public calls are used here.

Ray ends its driver's process when it loses the cluster, and some of its calls can block for ever. So this runs in a
process of its own, unless the program has connected to Ray itself, and the scheduler only exchanges messages with it.
"""

import asyncio
import logging
import os
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from faceparse.errors import FaceparseError
from faceparse.run import local, workers
from faceparse.run.startup import do_without
from faceparse.wording import cause

_CONNECT_S, _CHECK_S = 20, 60


class _Pool:
    def __init__(self, link: Connection, context: bytes) -> None:
        import ray

        self._ray, self._link, self._context = ray, link, ray.put(context)
        self._task = ray.remote(num_cpus=1, max_retries=0)(workers.run_stateless)
        self._actor: Any = ray.remote(num_cpus=1)(workers.Worker)
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, tuple[Any, asyncio.Task[None]]] = {}

    def check_nodes(self, source: str | None) -> None:
        """Before any work, see that every node shares the output and `source`. Later nodes check the output."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray, check = self._ray, self._ray.remote(num_cpus=0, max_retries=0)(workers.check)
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        placed = (check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)) for node in nodes)
        checks = [each.remote(self._context, source) for each in placed]
        for done in ray.wait(checks, num_returns=len(checks), timeout=_CHECK_S)[0] if checks else ():
            with suppress(ray.exceptions.RayError):  # the node has gone
                if complaint := ray.get(done):
                    raise FaceparseError(complaint)

    def submit(self, call: int, actor: int | None, unit: bytes, beat_s: float) -> None:
        if actor is not None and actor not in self._actors:
            self._actors[actor] = self._actor.remote()
        stream = (self._task if actor is None else self._actors[actor].run).remote(self._context, unit, beat_s)
        self._calls[call] = stream, asyncio.create_task(self._relay(call, stream))

    async def _relay(self, call: int, stream: Any) -> None:
        try:
            async for news in stream:
                self._link.send(("news", call, await news))
        except self._ray.exceptions.RayTaskError as error:
            self._link.send(("fatal", call, f"a worker failed: {cause(error.cause)}"))
        except self._ray.exceptions.RayError as error:
            self._link.send(("lost", call, type(error).__name__))
        finally:
            self._calls.pop(call, None)

    def dismiss(self, actor: int | None, calls: list[int]) -> None:
        for stream, relay in (self._calls.pop(call) for call in calls if call in self._calls):
            relay.cancel()
            if actor is None:
                self._ray.cancel(stream, force=True)
        if actor in self._actors:
            self._ray.kill(self._actors.pop(actor))

    async def serve(self, orders: SimpleQueue[Any]) -> None:
        counting = asyncio.create_task(self._count_cpus())
        while (order := await asyncio.to_thread(orders.get)) is not None:
            getattr(self, order[0])(*order[1:])
        counting.cancel()

    async def _count_cpus(self) -> None:
        """Also shows the scheduler that Ray still answers."""
        while not (dead := local.dead_service()):
            resources = await asyncio.to_thread(self._ray.cluster_resources)
            self._link.send(("cpus", 0, int(resources.get("CPU", 0))))
            await asyncio.sleep(1 if resources else 0.02)
        self._link.send(("fatal", 0, f"Ray's {dead} has died: run the command again to resume"))


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    if "://" in address:
        raise FaceparseError(
            f"--address {address}: give auto or the head's HOST:PORT from a node of the cluster, or use ray job submit"
        )
    if address != "auto":  # Ray would go on trying for many minutes
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
        except (OSError, ValueError, OverflowError) as error:
            why = cause(error) if isinstance(error, OSError) else "write it as HOST:PORT"
            raise FaceparseError(f"cannot connect to Ray at {address}: {why}") from error
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise FaceparseError(f"cannot connect to Ray at {address}: {' '.join(str(error).split())}") from error
    try:
        yield
    finally:
        ray.shutdown()


def serve(link: Connection, connection: AbstractContextManager[None] | None = None, elastic: bool = True) -> None:
    """Until the other end closes. Its first message is the job's context and one of its inputs."""
    orders: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while (order := link.recv()) is not None:
                orders.put(order)
        orders.put(None)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(OSError):  # the scheduler has gone
        try:
            with connection or nullcontext():
                if job := orders.get():
                    pool = _Pool(link, job[0])
                    if elastic:
                        pool.check_nodes(job[1])
                    asyncio.run(pool.serve(orders))
        except FaceparseError as error:
            link.send(("fatal", 0, str(error)))


def main(descriptor: int, address: str, cpus: int, most_useful: int, folder: str) -> None:
    do_without("pyarrow", "pydantic")
    try:
        serve(
            Connection(descriptor),
            _cluster(address) if address else local.started(cpus, most_useful, folder),
            bool(address),
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    sys.stdout.flush()
    os._exit(0)  # Ray's threads would delay the interpreter's end
