"""A Ray cluster on this machine, whose head has no CPUs. Each line of input adds a node or kills the oldest."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
head = cluster.add_node(
    num_cpus=0,
    include_dashboard=True,
    dashboard_host="127.0.0.1",
    dashboard_port=int(sys.argv[1]),
    _system_config={"health_check_period_ms": 500},  # notices a dead node in seconds
)
nodes = []
try:
    print(head.address, flush=True)
    for order in sys.stdin:
        if order.strip() == "add":
            nodes.append(cluster.add_node(num_cpus=1))
        else:
            cluster.remove_node(nodes.pop(0), allow_graceful=False)
        print("done", flush=True)
finally:
    cluster.shutdown()
