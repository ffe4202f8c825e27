"""Running other programs, and what tests need from outside the checkout."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "faceparse"]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def lacking(reason):
    """In CI it is a failure, so that no test is skipped there unnoticed."""
    if os.environ.get("FACEPARSE_CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH")


def shared(name):
    return path if (path := ROOT.parent / "shared" / name).exists() else lacking(f"needs ../shared/{name}")


def need_module(name):
    return find_spec(name) or lacking(f"{name} is not installed")


def ffprobe(path, *options):
    return json.loads(subprocess.check_output([program("ffprobe"), "-v", "error", "-of", "json", *options, path]))


def ffmpeg(path, options):
    return subprocess.check_output([program("ffmpeg"), "-v", "error", "-i", path, *options.split(), "-"])
