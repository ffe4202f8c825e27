"""Start a local Ray that listens on loopback and contacts nobody. This is the one file that reaches into Ray.

It runs only in the pool's own process, so the changes that it makes to Ray and the environment reach no other program.
"""

import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from faceparse.errors import FaceparseError

OWN_RAY = "FACEPARSE_OWN_RAY"  # set in workers that run nothing but faceparse
_LOCAL_ENVIRONMENT = {
    OWN_RAY: "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray binds the routable address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
    "RAY_raylet_client_connect_timeout_milliseconds": "5",  # or the raylet sleeps 1 s if its object store starts late
    "RAY_raylet_client_num_connect_attempts": "4000",
    # Freed frames are used again and lie in huge pages, which makes decoding a tenth faster.
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 << 20}"
    f":glibc.malloc.trim_threshold={256 << 20}",
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
}
_OBJECT_STORE_BYTES = 256 << 20  # pixels and rows never pass through it
_NO_PORT, _DISCARD_PORT = -1, 9
_services: dict[str, Any] = {}  # processes by name


def dead_service() -> str | None:
    return next((name for name, process in _services.items() if process.poll() is not None), None)


@contextmanager
def started(cpus: int, most_useful: int, folder: str) -> Iterator[None]:
    """0 `cpus` is as many as this process may use, also in a container. Ray's logs and sockets go into `folder`."""
    os.environ.update(_LOCAL_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray._private import accelerators, utils

    _leave_out_services()
    cpus = cpus or max(min(int(utils.get_num_cpus(override_docker_cpu_warning=True)), len(os.sched_getaffinity(0))), 1)
    try:
        ray.init(
            "local",
            num_cpus=min(cpus, most_useful),
            num_gpus=0,
            resources=dict.fromkeys(accelerators.get_all_accelerator_resource_names() - {"GPU"}, 0),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
        )
    except Exception as error:
        raise FaceparseError(f"cannot start Ray: {' '.join(str(error).split())}") from error
    try:
        yield
    finally:
        for process in _services.values():  # nothing of theirs is worth an orderly end, and the workers follow them
            process.kill()
            process.wait()


def _leave_out_services() -> None:
    """Start only Ray's control store, scheduler and workers.

    Its five Python services take several CPU seconds to start, and one of them asks cloud metadata hosts whatever the
    settings say. Ray has no options to leave them out. tests/run/test_local.py checks the outcome on each release.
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
        started = start_process(command, process_type, *arguments, **options)
        _services[process_type] = started.process
        return started

    for service in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(node.Node, service, lambda *_, **__: None)
    services.start_ray_process = without_agents
    utils.get_dashboard_dependency_error = ImportError  # it would import the dashboard
