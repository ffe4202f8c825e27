"""The files under cluster/, as far as they can be checked without a cloud."""

import json
import re
from importlib.metadata import distribution

import jsonschema
import yaml
from ray.autoscaler._private.util import prepare_config

from tests.programs import ROOT

CLUSTER = ROOT / "cluster"


def test_the_autoscaler_file_fits_rays_schema():
    schema = json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    config = yaml.safe_load((CLUSTER / "aws.yaml").read_text())
    jsonschema.validate(config, schema)
    types = config["available_node_types"]
    assert [name for name in types if "InstanceMarketOptions" in types[name]["node_config"]] == ["worker"]


def test_the_autoscaler_file_leaves_nothing_to_rays_aws_defaults():
    config = prepare_config(yaml.safe_load((CLUSTER / "aws.yaml").read_text()))
    assert not config["head_setup_commands"] and not config["worker_setup_commands"]
    nodes = [kind["node_config"] for kind in config["available_node_types"].values()]
    assert all(node["ImageId"] and node["IamInstanceProfile"] for node in nodes)
    policy = json.loads((CLUSTER / "aws-head-policy.json").read_text())
    assert "iam:PassRole" in [statement["Action"] for statement in policy["Statement"]]
    pins = dict(re.findall(r"^(boto\w+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert (
        pins["boto3"] == pins["botocore"]
        and "ray dashboard cluster/aws.yaml" in (ROOT / "docs/clusters.md").read_text()
    )


def test_the_image_the_rayjob_and_the_pins_agree():
    (pinned,) = re.findall(r"^ray==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    dockerfile = (CLUSTER / "Dockerfile").read_text()
    job = yaml.safe_load((CLUSTER / "rayjob.yaml").read_text())["spec"]
    assert f"ray:{pinned}-" in dockerfile and job["rayClusterSpec"]["rayVersion"] == pinned
    copied = [name for line in re.findall(r"^COPY \S+ (.*) \S+$", dockerfile, re.MULTILINE) for name in line.split()]
    assert all((ROOT / name).exists() for name in copied) and "jobs/index.py" in copied
    assert re.findall(r"WORKDIR (\S+)", dockerfile)[0] + "/jobs/index.py" in job["entrypoint"]
