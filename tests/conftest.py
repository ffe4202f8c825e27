"""Fixtures for tests that run the command or need S3. Nothing here listens or connects beyond loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess

import pytest

from tests.programs import COMMAND, free_ports, program, shared, wait_until

pytest_plugins = ["tests.running"]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import onnxruntime before faceparse
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it, and so would the jobs tested


@pytest.fixture(scope="session", autouse=True)
def _stay_on_loopback(tmp_path_factory):
    """The developer's own cluster and AWS account are out of the tests' reach."""
    nothing = str(tmp_path_factory.mktemp("aws") / "none")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
            patch.delenv(name)
        for name, value in {
            "AWS_CONFIG_FILE": nothing,
            "AWS_SHARED_CREDENTIALS_FILE": nothing,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
            "no_proxy": "127.0.0.1,localhost",
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def authors_files():
    shared("zhu-ramanan")


@pytest.fixture
def command():
    """Runs the command to its end."""

    def run(*arguments, **options):
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS, and the AWS settings that reach it."""
    weed, folder = program("weed"), tmp_path_factory.mktemp("s3")
    keys = {"accessKey": "test", "secretKey": secrets.token_hex(16)}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    public = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, public]}))
    names = [f"{service}.port{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",  # elects itself in a second or two, and not fifteen
        "master.volumeSizeLimitMB": 64,
        "volume.max": 1000,
        "volume.minFreeSpace": "10MiB",
    }
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:

        def listening():
            assert server.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        try:
            wait_until(listening)
            yield settings
        finally:
            server.kill()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new bucket's URI, with the environment set to reach it."""
    import s3fs

    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{secrets.token_hex(6)}"
    s3fs.S3FileSystem(skip_instance_cache=True).call_s3("create_bucket", Bucket=bucket)
    return f"s3://{bucket}"
