"""Connect to a Ray cluster, or start a local one that listens on loopback and contacts nobody."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from faceparse.errors import FaceparseError
from faceparse.index.store import cause

_LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray binds the routable address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
    "RAY_raylet_client_connect_timeout_milliseconds": "5",  # or the raylet sleeps 1 s if its object store starts late
    "RAY_raylet_client_num_connect_attempts": "4000",
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
}
_OBJECT_STORE_BYTES = 256 << 20  # pixels and rows never pass through it
_CONNECT_S = 20
_NO_PORT, _DISCARD_PORT = -1, 9


def cores() -> int:
    """Those that this process may use, also in a container."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else sys.maxsize
    return max(min(int(get_num_cpus(override_docker_cpu_warning=True)), allowed), 1)


def already_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Ctrl-C takes effect at the block's end: a half-started Ray crashes the interpreter on its way out."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _initialised(what: str, **options: Any) -> Iterator[None]:
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
        except Exception as error:
            raise FaceparseError(f"cannot {what}: {' '.join(str(error).split())}") from error
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put in its own
        yield
    finally:
        ray.shutdown()


@contextmanager
def cluster(address: str) -> Iterator[None]:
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
    with _initialised(f"connect to Ray at {address}", address=address):
        yield


@contextmanager
def local(workers: int | None, most_useful: int) -> Iterator[None]:
    with _environment(_LOCAL_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}), ExitStack() as stack:
        from ray._private import accelerators
        from ray._raylet import AuthenticationTokenLoader

        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        with _interrupt_held(), _bare_ray():
            stack.enter_context(
                _initialised(
                    "start Ray",
                    address="local",
                    num_cpus=min(workers or cores(), most_useful),
                    num_gpus=0,
                    resources=dict.fromkeys(accelerators.get_all_accelerator_resource_names() - {"GPU"}, 0),
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                )
            )
        yield


@contextmanager
def _bare_ray() -> Iterator[None]:
    """Start only Ray's control store, scheduler and workers.

    Its five Python services take several CPU seconds to start, and one of them asks cloud metadata hosts whatever the
    settings say. Ray has no options to leave them out, so this reaches into it; tests/run/test_session.py checks the
    outcome on the installed release.
    """
    from ray import _raylet
    from ray._private import node, ray_constants, services, utils

    start_process = services.start_ray_process

    def without_agents(command: list[str], process_type: str, *arguments: Any, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_RAYLET:
            flags = dict(flag.split("=", 1) for flag in command if "=" in flag)
            for name, port in (  # the raylet waits for its agents to write these
                (_raylet.METRICS_AGENT_PORT_NAME, _NO_PORT),
                (_raylet.METRICS_EXPORT_PORT_NAME, _NO_PORT),
                (_raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME, _NO_PORT),
                (_raylet.RUNTIME_ENV_AGENT_PORT_NAME, _DISCARD_PORT),  # asked only by jobs with a runtime environment
            ):
                _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, port)
            idle = subprocess.list2cmdline([sys.executable, "-IS", "-c", "import os; os.read(0, 1)"])
            command = [*command, f"--dashboard_agent_command={idle}", f"--runtime_env_agent_command={idle}"]
        return start_process(command, process_type, *arguments, **options)

    with ExitStack() as stack:
        for service in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(_replaced(node.Node, service, lambda *_, **__: None))
        stack.enter_context(_replaced(services, "start_ray_process", without_agents))
        stack.enter_context(_replaced(utils, "get_dashboard_dependency_error", ImportError))  # imports the dashboard
        stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))  # Ray may have been imported earlier
        stack.enter_context(_replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        yield
